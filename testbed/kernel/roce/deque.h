/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A queue of equal items that can also be read by position. Positions count up for ever, so that a
 * PSN can be one. It grows in small chunks, because a kernel has no large blocks to give at once.
 */
#ifndef ROCE_DEQUE_H
#define ROCE_DEQUE_H

#include "host.h"

#define DEQUE_CHUNK_ITEMS 32

struct deque {
	u64 first;
	u64 end;
	char **chunks;
	u32 slots; /* in chunks: a power of two, or 0 */
	u32 item_size;
};

static inline void deque_init(struct deque *deque, u32 item_size, u64 first)
{
	*deque = (struct deque){ .first = first, .end = first, .item_size = item_size };
}

static inline bool deque_is_empty(const struct deque *deque)
{
	return deque->first == deque->end;
}

static inline void *deque_at(const struct deque *deque, u64 position)
{
	return deque->chunks[position / DEQUE_CHUNK_ITEMS & (deque->slots - 1)] +
	       position % DEQUE_CHUNK_ITEMS * deque->item_size;
}

static inline void *deque_front(const struct deque *deque)
{
	return deque_is_empty(deque) ? NULL : deque_at(deque, deque->first);
}

/* Adds an item of zeros at the end and returns it, or NULL if there is no memory. */
void *deque_push(struct deque *deque);
void deque_pop(struct deque *deque);
/* Removes all items, and frees all memory. The deque can be used again. */
void deque_clear(struct deque *deque);

#endif
