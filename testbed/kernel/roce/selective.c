// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sender's part of selective repeat, after IRN (Mittal et al., SIGCOMM 2018).
 *
 * The receiver answers each packet that comes early with a NAK that names it. Packets on one path
 * stay in order, so a packet is lost if a later one of its path has arrived. A packet says how
 * often it has been sent, and the NAK repeats that. A NAK also says which of the seven packets
 * before have come, so that losing one NAK does not look like losing its packet. Under adaptive
 * routing no path stays in order, so the later packet must have left later by `reordering`.
 */
#include "flights.h"
#include "receiver.h"

static bool start(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	s64 path;

	flights_start(sender);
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
	flights_release(sender);
}

static bool on_sent(struct roce_sender *sender, s64 now, s64 psn, u32 path,
		    struct roce_packet *packet)
{
	struct roce_selective *state = &sender->selective;
	const struct flight *before = flight_of(state, psn, LOST);

	if (before)
		packet->flags = ROCE_ACK_REQUEST | ((before->flags + 1) & ROCE_ATTEMPT_MASK);
	if (!flights_add(state, psn,
			 (struct flight){ .time = now, .path = path, .flags = packet->flags }))
		return false;
	first_flying(state, &state->paths[path]);
	return flights_note(state, &state->paths[path], psn) &&
	       (!packet->flags || flights_note(state, &state->requests, psn));
}

static s64 on_ack(struct roce_sender *sender, s64 now, s64 psn)
{
	const struct flight *flight = flight_of(&sender->selective, psn, FLYING);
	s64 rtt = flight && flight->flags == ROCE_ACK_REQUEST ? now - flight->time : ROCE_NO_RTT;

	flights_acknowledge(sender, now, psn + 1);
	return rtt;
}

/* Loses what was sent on a path before the packet @arrived, if there is one, and by @time. */
static void lose_before(struct roce_sender *sender, u32 path, s64 arrived, s64 time)
{
	struct roce_selective *state = &sender->selective;
	const struct sending *sending;

	while ((sending = first_flying(state, &state->paths[path])) && sending->psn != arrived &&
	       flight_of(state, sending->psn, FLYING)->time <= time)
		flights_lose(sender, sending->psn);
}

static s64 on_nak(struct roce_sender *sender, s64 now, s64 psn, const struct roce_packet *nak)
{
	struct roce_selective *state = &sender->selective;
	s64 named = psn + nak->extension % ROCE_MOST_AHEAD, rtt = ROCE_NO_RTT;
	u8 attempt = nak->extension / ROCE_MOST_AHEAD & ROCE_ATTEMPT_MASK, bit;
	const struct flight *flight;

	flights_acknowledge(sender, now, psn);
	for (bit = 0; bit < ROCE_RESERVED_BITS; bit++)
		if (nak->flags >> bit & 1)
			flights_set_fate(state, named - 1 - bit, ARRIVED);
	flight = flight_of(state, named, FLYING);
	if (flight)
		roce_retry_on_progress(&sender->retry, &sender->settings->retry, now);
	if (flight && (flight->flags & ROCE_ATTEMPT_MASK) == attempt) {
		u64 lost = state->lost.end;

		lose_before(sender, flight->path, named,
			    flight->time - sender->settings->reordering);
		if (state->lost.end != lost)
			roce_sender_tell_loss(sender, now,
					      (struct roce_news){ .rtt = ROCE_NO_RTT });
		if (flight->flags)
			rtt = now - flight->time;
	}
	flights_set_fate(state, named, ARRIVED);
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

static void on_timeout(struct roce_sender *sender, s64 now)
{
	struct roce_selective *state = &sender->selective;
	u64 psn;

	for (psn = state->flights.first; psn < state->flights.end; psn++)
		if (flight_of(state, psn, FLYING))
			flights_lose(sender, psn);
	roce_sender_tell_loss(sender, now,
			      (struct roce_news){ .rtt = ROCE_NO_RTT, .timed_out = true });
}

/* No later packet will reveal what became of these. */
static void on_path_closed(struct roce_sender *sender, u32 path)
{
	lose_before(sender, path, -1, ROCE_NEVER);
}

const struct roce_recovery_hooks roce_selective_hooks = {
	.most_unacknowledged = ROCE_MOST_AHEAD,
	.psn_mask = ROCE_PSN_MASK,
	.start = start,
	.release = release,
	.first_lost = flights_first_lost,
	.on_sent = on_sent,
	.on_ack = on_ack,
	.on_nak = on_nak,
	.waiting_since = waiting_since,
	.on_timeout = on_timeout,
	.on_path_closed = on_path_closed,
};
