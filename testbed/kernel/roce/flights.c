// SPDX-License-Identifier: GPL-2.0-only
/* Keeping the fate of each unacknowledged packet, and the list of those to send again. */
#include "flights.h"

bool flights_start(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;

	deque_init(&state->flights, sizeof(struct flight), sender->next);
	deque_init(&state->requests, sizeof(struct sending), 0);
	deque_init(&state->lost, sizeof(s64), 0);
	return true;
}

void flights_release(struct roce_sender *sender)
{
	deque_clear(&sender->selective.flights);
	deque_clear(&sender->selective.requests);
	deque_clear(&sender->selective.lost);
}

static void count(struct roce_selective *state, const struct flight *flight, int way)
{
	state->flying += way;
	state->flying_bytes += way * flight->bytes;
	state->asking += flight->flags & ROCE_ACK_REQUEST ? way : 0;
}

struct flight *flights_add(struct roce_selective *state, s64 psn, struct flight sent)
{
	struct flight *flight = flight_of(state, psn, LOST);

	if (flight)
		deque_pop(&state->lost);
	else if (!(flight = deque_push(&state->flights)))
		return NULL;
	sent.resent = flight->fate == LOST ? roce_min(flight->resent + 1, 255) : 0;
	sent.order = ++state->order;
	sent.fate = FLYING;
	*flight = sent;
	count(state, flight, 1);
	state->last_sent = sent.time;
	return flight;
}

bool flights_note(struct roce_selective *state, struct deque *sendings, s64 psn)
{
	struct sending *sending = deque_push(sendings);

	if (sending)
		*sending = (struct sending){ psn, state->order };
	return sending;
}

const struct sending *first_flying(struct roce_selective *state, struct deque *sendings)
{
	const struct sending *sending;

	for (; (sending = deque_front(sendings)); deque_pop(sendings)) {
		const struct flight *flight = flight_of(state, sending->psn, FLYING);

		if (flight && flight->order == sending->order)
			break;
	}
	return sending;
}

void flights_set_fate(struct roce_selective *state, s64 psn, enum fate fate)
{
	struct flight *flight = flight_of(state, psn, FLYING) ?: flight_of(state, psn, LOST);

	if (!flight)
		return;
	if (flight->fate == FLYING)
		count(state, flight, -1);
	if (fate == ARRIVED)
		state->arrived_bytes += flight->bytes;
	flight->fate = fate;
}

void flights_lose(struct roce_sender *sender, s64 psn)
{
	s64 *lost = deque_push(&sender->selective.lost);

	flights_set_fate(&sender->selective, psn, LOST);
	if (lost)
		*lost = psn;
	else
		roce_sender_stop(sender, ROCE_NO_MEMORY);
}

s64 flights_first_lost(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	const s64 *psn;

	while ((psn = deque_front(&state->lost)) && !flight_of(state, *psn, LOST))
		deque_pop(&state->lost);
	return psn ? *psn : -1;
}

void flights_acknowledge(struct roce_sender *sender, s64 now, s64 below)
{
	struct roce_selective *state = &sender->selective;

	if (!roce_sender_acknowledge(sender, now, below))
		return;
	for (; (s64)state->flights.first < below; deque_pop(&state->flights))
		flights_set_fate(state, state->flights.first, ARRIVED);
}
