// SPDX-License-Identifier: GPL-2.0-only
/* The wheel and the heap of an agenda. */
#include "agenda.h"

static u32 id_of(agenda_key key)
{
	return key & ((1U << AGENDA_ID_BITS) - 1);
}

static void put(struct agenda *agenda, u32 place, agenda_key key)
{
	agenda->heap[place] = key;
	agenda->items[id_of(key)].next = place;
}

static void sift_up(struct agenda *agenda, u32 place, agenda_key key)
{
	for (; place && key < agenda->heap[(place - 1) / 2]; place = (place - 1) / 2)
		put(agenda, place, agenda->heap[(place - 1) / 2]);
	put(agenda, place, key);
}

/* The last entry nearly always belongs at the bottom, so the hole goes all the way down first. */
static void leave_heap(struct agenda *agenda, u32 place)
{
	u32 child, count = --agenda->in_heap;
	agenda_key *heap = agenda->heap;

	if (place == count)
		return;
	for (; (child = 2 * place + 1) < count; place = child) {
		child += child + 1 < count && heap[child + 1] < heap[child];
		put(agenda, place, heap[child]);
	}
	sift_up(agenda, place, heap[count]);
}

static bool is_used(const struct agenda *agenda, u32 slot)
{
	return agenda->used[slot / 64] >> slot % 64 & 1;
}

/* The first item in the first slot from @time on that has any, going round the wheel */
static u32 first_from(const struct agenda *agenda, u64 time)
{
	u32 word = time % AGENDA_SLOTS / 64;
	u64 slots = agenda->used[word] & ~0ULL << time % 64;

	if (!agenda->used_words)
		return AGENDA_NONE;
	if (!slots) {
		word = __builtin_ctzll(agenda->used_words & ~1ULL << word ?: agenda->used_words);
		slots = agenda->used[word];
	}
	return agenda->first[word * 64 + __builtin_ctzll(slots)];
}

void agenda_add(struct agenda *agenda, u32 id, u64 time)
{
	struct agenda_item *items = agenda->items;
	u32 slot = time % AGENDA_SLOTS;

	if (time < agenda->start || time - agenda->start >= AGENDA_SLOTS) {
		items[id] = (struct agenda_item){ time, 0, AGENDA_NONE };
		sift_up(agenda, agenda->in_heap++,
			(agenda_key)time << 64 | agenda->order++ << AGENDA_ID_BITS | id);
	} else if (is_used(agenda, slot)) {
		u32 first = agenda->first[slot], last = items[first].previous;

		items[id] = (struct agenda_item){ time, first, last };
		items[last].next = items[first].previous = id;
	} else {
		items[id] = (struct agenda_item){ time, id, id };
		agenda->first[slot] = id;
		agenda->used[slot / 64] |= 1ULL << slot % 64;
		agenda->used_words |= 1ULL << slot / 64;
	}
}

void agenda_remove(struct agenda *agenda, u32 id)
{
	struct agenda_item item = agenda->items[id];
	u32 slot = item.time % AGENDA_SLOTS;

	if (item.previous == AGENDA_NONE) {
		leave_heap(agenda, item.next);
	} else if (item.next != id) {
		agenda->items[item.previous].next = item.next;
		agenda->items[item.next].previous = item.previous;
		if (agenda->first[slot] == id)
			agenda->first[slot] = item.next;
	} else if (!(agenda->used[slot / 64] &= ~(1ULL << slot % 64))) {
		agenda->used_words &= ~(1ULL << slot / 64);
	}
}

void agenda_take(struct agenda *agenda, u32 id)
{
	if (agenda->items[id].time > agenda->start)
		agenda->start = agenda->items[id].time;
	agenda_remove(agenda, id);
}

/* Of two items of one moment, the heap's came first: the wheel had not yet turned far enough. */
u32 agenda_first(const struct agenda *agenda)
{
	u32 near = first_from(agenda, agenda->start);

	if (agenda->in_heap &&
	    (near == AGENDA_NONE || (u64)(agenda->heap[0] >> 64) <= agenda->items[near].time))
		return id_of(agenda->heap[0]);
	return near;
}

u32 agenda_after(const struct agenda *agenda, u32 id)
{
	const struct agenda_item *item = &agenda->items[id];

	if (item->previous == AGENDA_NONE)
		return agenda->in_heap > 2 && !item->next ?
			       id_of(agenda->heap[1 + (agenda->heap[2] < agenda->heap[1])]) :
			       AGENDA_NONE;
	if (item->next != agenda->first[item->time % AGENDA_SLOTS])
		return item->next;
	return first_from(agenda, item->time + 1);
}
