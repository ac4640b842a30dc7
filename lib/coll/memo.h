/* The header of a memo, which is any message between meeting ranks. No I/O. */
#ifndef MROCE_COLL_MEMO_H
#define MROCE_COLL_MEMO_H

#include <stddef.h>
#include <stdint.h>

enum {
    MROCE_MEMO_SIZE = 16,
    MROCE_MEMO_MAX_PAYLOAD = 1 << 26,
    MROCE_ANY_RANK = UINT16_MAX,
};

enum mroce_memo_type {
    MROCE_MEMO_HELLO,   /* to rank 0; with MROCE_ANY_RANK, `size` is 0 */
    MROCE_MEMO_WELCOME, /* from rank 0, once all have come */
    MROCE_MEMO_DATA,
    MROCE_MEMO_FAILURE, /* the payload says why */
};

struct mroce_memo {
    enum mroce_memo_type type;
    uint16_t rank, size; /* of a hello or a welcome */
    uint16_t code;       /* a failure's errno */
    uint32_t length;     /* of the payload that follows */
};

void mroce_memo_encode(const struct mroce_memo *memo, uint8_t bytes[MROCE_MEMO_SIZE]);
/* False unless `bytes` start with a header of this version whose fields suit its type. */
bool mroce_memo_decode(const uint8_t *bytes, size_t size, struct mroce_memo *memo);

#endif
