/* One lock guards all of the connection manager. Inner functions expect it held. */
#ifndef MROCE_RDMACM_LOCK_H
#define MROCE_RDMACM_LOCK_H

#include <time.h>

/* The thread cannot be cancelled while it holds the lock. */
void mroce_cm_lock(void);
void mroce_cm_unlock(void);
bool mroce_cm_is_locked_here(void);

/* Lets go of the lock until mroce_cm_notify(). False past `deadline` (monotonic, or NULL). */
bool mroce_cm_wait(const struct timespec *deadline);
void mroce_cm_notify(void);

/* In a child that was forked with the lock held. */
void mroce_cm_unlock_in_child(void);

#endif
