/* SPDX-License-Identifier: GPL-2.0-only */
/* The fate of each packet, for the recoveries that resend single ones: selective.c and uet/. */
#ifndef ROCE_FLIGHTS_H
#define ROCE_FLIGHTS_H

#include "sender.h"

enum fate { ARRIVED, FLYING, LOST };

struct flight {
	s64 time;
	u32 order;
	u16 path;
	u16 bytes;
	u8 flags;
	u8 fate;
	u8 resent; /* how often, up to 255 */
};

/* One sending of a packet. It is stale once the packet's fate is known. */
struct sending {
	s64 psn;
	u32 order;
};

bool flights_start(struct roce_sender *sender);
void flights_release(struct roce_sender *sender);
/* Records a sending, as given in @sent. Returns NULL if there is no memory. */
struct flight *flights_add(struct roce_selective *state, s64 psn, struct flight sent);
/* Appends the latest sending to a list. Returns false if there is no memory. */
bool flights_note(struct roce_selective *state, struct deque *sendings, s64 psn);
/* The first of @sendings that is still in flight. The stale ones before it are dropped. */
const struct sending *first_flying(struct roce_selective *state, struct deque *sendings);
void flights_set_fate(struct roce_selective *state, s64 psn, enum fate fate);
void flights_lose(struct roce_sender *sender, s64 psn);
s64 flights_first_lost(struct roce_sender *sender);
void flights_acknowledge(struct roce_sender *sender, s64 now, s64 below);

/* The packet with this PSN, if it has this fate */
static inline struct flight *flight_of(struct roce_selective *state, s64 psn, enum fate fate)
{
	struct flight *flight;

	if (psn < (s64)state->flights.first || psn >= (s64)state->flights.end)
		return NULL;
	flight = deque_at(&state->flights, psn);
	return flight->fate == fate ? flight : NULL;
}

#endif
