// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sender's part of selective repeat, after IRN (Mittal et al., SIGCOMM 2018).
 *
 * The receiver answers each packet that comes early with a NAK that names it. Packets on one path
 * stay in order, so a packet is lost if a later one of its path has arrived. A packet says how
 * often it has been sent, and the NAK repeats that. A NAK also says which of the seven packets
 * before have come, so that losing one NAK does not look like losing its packet.
 */
#include "receiver.h"
#include "sender.h"

enum fate { ARRIVED, FLYING, LOST };

struct flight {
	s64 time;
	u32 order;
	u16 path;
	u8 flags;
	u8 fate;
};

/* One sending of a packet. It is stale once the packet's fate is known. */
struct sending {
	s64 psn;
	u32 order;
};

static bool start(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	s64 path;

	deque_init(&state->flights, sizeof(struct flight), sender->next);
	deque_init(&state->requests, sizeof(struct sending), 0);
	deque_init(&state->lost, sizeof(s64), 0);
	state->paths = host_alloc(sender->settings->paths * sizeof(*state->paths));
	for (path = 0; state->paths && path < sender->settings->paths; path++)
		deque_init(&state->paths[path], sizeof(struct sending), 0);
	return state->paths;
}

static void release(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	s64 path;

	for (path = 0; state->paths && path < sender->settings->paths; path++)
		deque_clear(&state->paths[path]);
	host_free(state->paths);
	deque_clear(&state->flights);
	deque_clear(&state->requests);
	deque_clear(&state->lost);
}

/* The packet with this PSN, if it has this fate */
static struct flight *flight_of(struct roce_selective *state, s64 psn, enum fate fate)
{
	struct flight *flight;

	if (psn < (s64)state->flights.first || psn >= (s64)state->flights.end)
		return NULL;
	flight = deque_at(&state->flights, psn);
	return flight->fate == fate ? flight : NULL;
}

/* The first of @sendings that is still in flight. The stale ones before it are dropped. */
static const struct sending *first_flying(struct roce_selective *state, struct deque *sendings)
{
	const struct sending *sending;

	for (; (sending = deque_front(sendings)); deque_pop(sendings)) {
		const struct flight *flight = flight_of(state, sending->psn, FLYING);

		if (flight && flight->order == sending->order)
			break;
	}
	return sending;
}

static void set_fate(struct roce_selective *state, s64 psn, enum fate fate)
{
	struct flight *flight = flight_of(state, psn, FLYING) ?: flight_of(state, psn, LOST);

	if (!flight)
		return;
	state->flying -= flight->fate == FLYING;
	flight->fate = fate;
}

static void lose(struct roce_sender *sender, s64 psn)
{
	s64 *lost = deque_push(&sender->selective.lost);

	set_fate(&sender->selective, psn, LOST);
	if (lost)
		*lost = psn;
	else
		roce_sender_stop(sender, ROCE_NO_MEMORY);
}

static s64 first_lost(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	const s64 *psn;

	while ((psn = deque_front(&state->lost)) && !flight_of(state, *psn, LOST))
		deque_pop(&state->lost);
	return psn ? *psn : -1;
}

static bool note(struct deque *sendings, s64 psn, u32 order)
{
	struct sending *sending = deque_push(sendings);

	if (sending)
		*sending = (struct sending){ psn, order };
	return sending;
}

static bool on_sent(struct roce_sender *sender, s64 now, s64 psn, u32 path, u8 *flags)
{
	struct roce_selective *state = &sender->selective;
	struct flight *flight = flight_of(state, psn, LOST);

	if (flight) {
		*flags = ROCE_ACK_REQUEST | ((flight->flags + 1) & ROCE_ATTEMPT_MASK);
		deque_pop(&state->lost);
	} else if (!(flight = deque_push(&state->flights))) {
		return false;
	}
	*flight = (struct flight){ now, ++state->order, path, *flags, FLYING };
	state->flying++;
	state->last_sent = now;
	first_flying(state, &state->paths[path]);
	return note(&state->paths[path], psn, state->order) &&
	       (!*flags || note(&state->requests, psn, state->order));
}

static void acknowledge(struct roce_sender *sender, s64 now, s64 below)
{
	struct roce_selective *state = &sender->selective;

	if (!roce_sender_acknowledge(sender, now, below))
		return;
	for (; (s64)state->flights.first < below; deque_pop(&state->flights))
		set_fate(state, state->flights.first, ARRIVED);
}

static s64 on_ack(struct roce_sender *sender, s64 now, s64 psn)
{
	const struct flight *flight = flight_of(&sender->selective, psn, FLYING);
	s64 rtt = flight && flight->flags == ROCE_ACK_REQUEST ? now - flight->time : ROCE_NO_RTT;

	acknowledge(sender, now, psn + 1);
	return rtt;
}

/* Loses what was sent on a path before the packet @arrived, or given -1, all that is on it. */
static void lose_before(struct roce_sender *sender, u32 path, s64 arrived)
{
	struct roce_selective *state = &sender->selective;
	const struct sending *sending;

	while ((sending = first_flying(state, &state->paths[path])) && sending->psn != arrived)
		lose(sender, sending->psn);
}

static s64 on_nak(struct roce_sender *sender, s64 now, s64 psn, const struct roce_packet *nak)
{
	struct roce_selective *state = &sender->selective;
	s64 named = psn + nak->extension % ROCE_MOST_AHEAD, rtt = ROCE_NO_RTT;
	u8 attempt = nak->extension / ROCE_MOST_AHEAD & ROCE_ATTEMPT_MASK, bit;
	const struct flight *flight;

	acknowledge(sender, now, psn);
	for (bit = 0; bit < ROCE_RESERVED_BITS; bit++)
		if (nak->flags >> bit & 1)
			set_fate(state, named - 1 - bit, ARRIVED);
	flight = flight_of(state, named, FLYING);
	if (flight)
		roce_retry_on_progress(&sender->retry, &sender->settings->retry, now);
	if (flight && (flight->flags & ROCE_ATTEMPT_MASK) == attempt) {
		lose_before(sender, flight->path, named);
		if (flight->flags)
			rtt = now - flight->time;
	}
	set_fate(state, named, ARRIVED);
	return rtt;
}

static s64 waiting_since(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	const struct sending *request = first_flying(state, &state->requests);

	if (request)
		return flight_of(state, request->psn, FLYING)->time;
	return state->flying && !sender->able ? state->last_sent : ROCE_NEVER;
}

static void on_timeout(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	u64 psn;

	for (psn = state->flights.first; psn < state->flights.end; psn++)
		if (flight_of(state, psn, FLYING))
			lose(sender, psn);
}

/* No later packet will reveal what became of these. */
static void on_path_closed(struct roce_sender *sender, u32 path)
{
	lose_before(sender, path, -1);
}

const struct roce_recovery_hooks roce_selective_hooks = {
	.most_unacknowledged = ROCE_MOST_AHEAD,
	.start = start,
	.release = release,
	.first_lost = first_lost,
	.on_sent = on_sent,
	.on_ack = on_ack,
	.on_nak = on_nak,
	.waiting_since = waiting_since,
	.on_timeout = on_timeout,
	.on_path_closed = on_path_closed,
};
