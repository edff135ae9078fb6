// SPDX-License-Identifier: GPL-2.0-only
/* The growing and shrinking of a deque. A slot of `chunks` that is not in use holds NULL. */
#include "deque.h"

static char **slot_of(const struct deque *deque, u64 position)
{
	return &deque->chunks[position / DEQUE_CHUNK_ITEMS & (deque->slots - 1)];
}

static bool double_slots(struct deque *deque)
{
	u32 slots = deque->slots ? 2 * deque->slots : 2, i;
	char **chunks = host_alloc(slots * sizeof(*chunks));
	u64 chunk = deque->first / DEQUE_CHUNK_ITEMS;

	if (!chunks)
		return false;
	for (i = 0; i < deque->slots; i++, chunk++)
		chunks[chunk & (slots - 1)] = deque->chunks[chunk & (deque->slots - 1)];
	host_free(deque->chunks);
	deque->chunks = chunks;
	deque->slots = slots;
	return true;
}

void *deque_push(struct deque *deque)
{
	u64 spanned = deque->end / DEQUE_CHUNK_ITEMS - deque->first / DEQUE_CHUNK_ITEMS;
	char **slot;

	if (spanned >= deque->slots && !double_slots(deque))
		return NULL;
	slot = slot_of(deque, deque->end);
	if (!*slot)
		*slot = host_alloc(DEQUE_CHUNK_ITEMS * deque->item_size);
	return *slot ? deque_at(deque, deque->end++) : NULL;
}

void deque_pop(struct deque *deque)
{
	char **slot = slot_of(deque, deque->first++);

	if (deque->first % DEQUE_CHUNK_ITEMS)
		return;
	host_free(*slot);
	*slot = NULL;
}

void deque_clear(struct deque *deque)
{
	u32 i;

	for (i = 0; i < deque->slots; i++)
		host_free(deque->chunks[i]);
	host_free(deque->chunks);
	deque_init(deque, deque->item_size, deque->end);
}
