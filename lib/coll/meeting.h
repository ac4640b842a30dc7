/*
 * Ranks that talk over stream sockets before they have QPs. Rank 0 has a socket to each of the
 * others and relays between them. Every rank makes the same calls, with the same lengths.
 */
#ifndef MROCE_COLL_MEETING_H
#define MROCE_COLL_MEETING_H

#include "coll/base.h"
#include "coll/memo.h"

#include <netdb.h>

struct mroce_meeting {
    unsigned rank, size;
    uint64_t timeout_ns;               /* for each message; 0 waits while the peer lives */
    int sockets[MROCE_COLL_MAX_RANKS]; /* by rank; -1 for none */
};

/* Where rank 0 listens, and who we are there. */
struct mroce_venue {
    char host[NI_MAXHOST];
    uint16_t port;
    unsigned rank, size; /* with MROCE_ANY_RANK and 0, rank 0 tells us */
};

/* A meeting without sockets yet. */
void mroce_meeting_init(struct mroce_meeting *meeting, unsigned rank, unsigned size,
                        uint64_t timeout_ns);
/* Waits up to `timeout_ns`, or for ever if that is 0, until all have come. Close it either way. */
int mroce_meeting_open(struct mroce_meeting *meeting, const struct mroce_venue *venue,
                       uint64_t timeout_ns);
/* Unless `code` is 0, the others' next call fails with it and with our mroce_coll_error(). */
void mroce_meeting_close(struct mroce_meeting *meeting, int code);

int mroce_meeting_allgather(struct mroce_meeting *meeting, const void *mine, size_t bytes,
                            void *all);
int mroce_meeting_alltoall(struct mroce_meeting *meeting, const void *mine, size_t bytes,
                           void *theirs);
int mroce_meeting_barrier(struct mroce_meeting *meeting);

/* One memo and its payload. A failure memo is received as the error that it carries. */
void mroce_meeting_send(const struct mroce_meeting *meeting, int socket,
                        const struct mroce_memo *memo, const void *payload);
int mroce_meeting_receive(int socket, unsigned rank, uint64_t timeout_ns, struct mroce_memo *memo,
                          void *payload);

/* When a wait that starts now ends, and whether `events` happen on the socket before then. */
uint64_t mroce_meeting_deadline(uint64_t timeout_ns);
bool mroce_meeting_await(int socket, short events, uint64_t deadline);

#endif
