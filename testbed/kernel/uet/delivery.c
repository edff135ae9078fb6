// SPDX-License-Identifier: GPL-2.0-only
/*
 * The sender's part of reliable unordered delivery. Order says nothing, so a packet is lost only
 * if a NACK names it or its own timer runs out. The window limits the bytes that are in flight.
 *
 * Packets that were sent before a timeout run out one by one after it, but count as that timeout.
 */
#include "roce/flights.h"
#include "uet/frames.h"

static bool fits(const struct roce_sender *sender, s64 more_bytes)
{
	s64 window = sender->control.window, packet = sender->settings->path_mtu + UET_HEADER_BYTES;

	return !window || sender->selective.flying_bytes + more_bytes + packet <= window;
}

/* If a cut has closed the window on packets that asked for no ACK, one more must go to ask. */
static bool may_send(struct roce_sender *sender)
{
	return fits(sender, 0) || (!sender->selective.asking && sender->settings->ack_every > 1);
}

static bool on_sent(struct roce_sender *sender, s64 now, s64 psn, u32 path,
		    struct roce_packet *packet)
{
	struct roce_selective *state = &sender->selective;
	struct flight sent = { .time = now,
			       .path = path,
			       .bytes = packet->payload_bytes + UET_HEADER_BYTES };

	if (flight_of(state, psn, LOST))
		packet->flags = ROCE_ACK_REQUEST | UET_RESENT;
	if (!fits(sender, sent.bytes))
		packet->flags |= ROCE_ACK_REQUEST;
	sent.flags = packet->flags;
	return flights_add(state, psn, sent) && flights_note(state, &state->requests, psn);
}

/* Feedback says only whether its packet was resent, so after two tries it could be for either. */
static bool answers(const struct flight *flight, const struct roce_packet *feedback)
{
	return flight && flight->resent == !!(feedback->flags & UET_RESENT);
}

/* Any answer shows that the receiver is there, but restarts no other packet's timer. */
static void note_progress(struct roce_sender *sender)
{
	roce_retry_on_progress(&sender->retry, &sender->settings->retry, 0);
}

static void on_ack(struct roce_sender *sender, s64 now, s64 psn, const struct uet_receipt *receipt,
		   struct roce_news *news)
{
	struct roce_selective *state = &sender->selective;
	s64 before = state->arrived_bytes, mapped = roce_sender_unwrap(sender, receipt->map_base);
	u64 map;

	flights_set_fate(state, psn, ARRIVED);
	for (map = receipt->map; map; map >>= 1, mapped++)
		if (map & 1)
			flights_set_fate(state, mapped, ARRIVED);
	flights_acknowledge(sender, now, roce_sender_unwrap(sender, receipt->cumulative) + 1);
	news->bytes = state->arrived_bytes - before;
	news->flying_bytes = state->flying_bytes;
	if (news->bytes)
		note_progress(sender);
	sender->retry.last_progress = 0;
	roce_sender_tell_ack(sender, now, *news);
}

static s64 on_feedback(struct roce_sender *sender, s64 now, const struct roce_packet *packet)
{
	struct roce_selective *state = &sender->selective;
	s64 psn = roce_sender_unwrap(sender, packet->psn);
	const struct flight *flight = flight_of(state, psn, FLYING);
	struct roce_news news = {
		.rtt = answers(flight, packet) ? now - flight->time : ROCE_NO_RTT,
		.marked = packet->flags & UET_MARKED,
	};
	bool is_ack = packet->opcode == ROCE_ACKNOWLEDGE;

	if (flight && !news.marked && (is_ack || packet->extension == UET_TRIMMED_ON_LAST_HOP))
		sender->clear_path = flight->path;
	if (is_ack) {
		on_ack(sender, now, psn, &packet->receipt, &news);
		return news.rtt;
	}
	sender->naks++;
	if (flight && !flight->resent == !(packet->flags & UET_RESENT)) {
		news.bytes = flight->bytes;
		news.flying_bytes = state->flying_bytes;
		flights_lose(sender, psn);
		note_progress(sender);
		roce_sender_tell_loss(sender, now, news);
	}
	return ROCE_NO_RTT; /* a header has overtaken the queues */
}

static const struct flight *oldest(struct roce_selective *state)
{
	const struct sending *sending = first_flying(state, &state->requests);

	return sending ? flight_of(state, sending->psn, FLYING) : NULL;
}

static s64 waiting_since(struct roce_sender *sender)
{
	const struct flight *flight = oldest(&sender->selective);

	return flight && flight->time >= sender->selective.round_began ? flight->time : ROCE_NEVER;
}

static s64 next_expiry(struct roce_sender *sender)
{
	struct roce_selective *state = &sender->selective;
	const struct flight *flight = oldest(state);

	return flight && flight->time < state->round_began ? flight->time + state->earlier_wait :
							     ROCE_NEVER;
}

static void expire(struct roce_sender *sender, s64 now)
{
	struct roce_selective *state = &sender->selective;
	struct roce_news news = { .rtt = ROCE_NO_RTT, .timed_out = true };

	while (next_expiry(sender) <= now) {
		news.bytes += oldest(state)->bytes;
		flights_lose(sender, first_flying(state, &state->requests)->psn);
	}
	roce_sender_tell_loss(sender, now, news);
}

static void on_timeout(struct roce_sender *sender, s64 now)
{
	struct roce_selective *state = &sender->selective;
	const struct flight *flight = oldest(state);

	if (!flight)
		return;
	state->round_began = now;
	state->earlier_wait = now - flight->time;
	expire(sender, now);
}

const struct roce_recovery_hooks uet_delivery_hooks = {
	.most_unacknowledged = UET_MOST_AHEAD,
	.psn_mask = ~0U,
	.start = flights_start,
	.release = flights_release,
	.first_lost = flights_first_lost,
	.on_sent = on_sent,
	.on_feedback = on_feedback,
	.may_send = may_send,
	.next_expiry = next_expiry,
	.expire = expire,
	.waiting_since = waiting_since,
	.on_timeout = on_timeout,
};
