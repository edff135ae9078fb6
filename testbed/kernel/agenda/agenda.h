/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Numbered items in order of their times, and those of one moment in the order in which they came.
 *
 * What is due soon is on a wheel with a slot for each nanosecond, which costs the same however many
 * items there are. The rest is in a heap. There is no kernel in this, so it is tested in user
 * space.
 */
#ifndef FABRIC_AGENDA_H
#define FABRIC_AGENDA_H

#include "host.h"

#define AGENDA_ID_BITS 24
#define AGENDA_NONE    (~0U)
#define AGENDA_SLOTS   (64 * 64)

/* The time, then the order of adding, then the id: one number, which compares without a branch */
typedef unsigned __int128 agenda_key;

struct agenda_item {
	u64 time;
	u32 next;     /* in its slot's ring, or its index in the heap */
	u32 previous; /* or AGENDA_NONE in the heap */
};

/* All zeros is an empty one. Its owner gives both arrays room for every id, and may move them. */
struct agenda {
	struct agenda_item *items; /* by id */
	agenda_key *heap;
	u32 in_heap;
	u64 order;
	u64 start; /* the wheel holds times from here on */
	u64 used_words;
	u64 used[AGENDA_SLOTS / 64];
	u32 first[AGENDA_SLOTS];
};

void agenda_add(struct agenda *agenda, u32 id, u64 time);
void agenda_remove(struct agenda *agenda, u32 id);
/* Removes the first item, which is @id, and turns the wheel to its time. */
void agenda_take(struct agenda *agenda, u32 id);
/* The item that is due first, or AGENDA_NONE */
u32 agenda_first(const struct agenda *agenda);
/* An item that is due soon after @id, or AGENDA_NONE. It is a guess, for fetching ahead. */
u32 agenda_after(const struct agenda *agenda, u32 id);

#endif
