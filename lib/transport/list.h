/* Intrusive circular lists. A node on no list is all zeros, so removing it twice is harmless. */
#ifndef MROCE_TRANSPORT_LIST_H
#define MROCE_TRANSPORT_LIST_H

#include <stddef.h>

struct mroce_list {
    struct mroce_list *next, *previous;
};

#define mroce_owner_of(pointer, type, member)                                                      \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/* The body may remove `node`, and no other. */
#define mroce_list_for_each(node, list)                                                            \
    for (struct mroce_list * (node) = (list)->next, *after_##node = (node)->next;                  \
         (node) != (list); (node) = after_##node, after_##node = (node)->next)

static inline void mroce_list_init(struct mroce_list *list)
{
    list->next = list->previous = list;
}

static inline bool mroce_list_is_empty(const struct mroce_list *list)
{
    return list->next == list;
}

static inline bool mroce_list_is_linked(const struct mroce_list *node)
{
    return node->next;
}

static inline void mroce_list_remove(struct mroce_list *node)
{
    if (!node->next)
        return;
    node->next->previous = node->previous;
    node->previous->next = node->next;
    node->next = node->previous = NULL;
}

/* Leaves a node that is already on a list where it is. */
static inline void mroce_list_append(struct mroce_list *list, struct mroce_list *node)
{
    if (node->next)
        return;
    node->next = list;
    node->previous = list->previous;
    list->previous->next = node;
    list->previous = node;
}

static inline void mroce_list_move(struct mroce_list *list, struct mroce_list *node)
{
    mroce_list_remove(node);
    mroce_list_append(list, node);
}

/* Returns NULL for an empty list. */
static inline struct mroce_list *mroce_list_pop(struct mroce_list *list)
{
    struct mroce_list *node = list->next;

    if (node == list)
        return NULL;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that a removed node is gone */
    mroce_list_remove(node);
    return node;
}

#endif
