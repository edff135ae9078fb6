// SPDX-License-Identifier: GPL-2.0-only
/* Go-back-N, which is standard RoCE: at a NAK or a timeout, send all that is unacknowledged again.
 */
#include "sender.h"

struct request {
	s64 psn;
	s64 time;
};

static bool start(struct roce_sender *sender)
{
	deque_init(&sender->go_back_n.requests, sizeof(struct request), 0);
	return true;
}

static void forget_requests(struct roce_sender *sender)
{
	deque_clear(&sender->go_back_n.requests);
}

static bool on_sent(struct roce_sender *sender, s64 now, s64 psn, u32 path,
		    struct roce_packet *packet)
{
	struct request *request;

	if (!packet->flags)
		return true;
	request = deque_push(&sender->go_back_n.requests);
	if (request)
		*request = (struct request){ psn, now };
	return request;
}

static s64 on_ack(struct roce_sender *sender, s64 now, s64 psn)
{
	struct roce_go_back_n *state = &sender->go_back_n;
	const struct request *request;
	s64 rtt = ROCE_NO_RTT;

	if (!roce_sender_acknowledge(sender, now, psn + 1))
		return rtt;
	while ((request = deque_front(&state->requests)) && request->psn <= psn) {
		if (request->psn == psn && psn >= state->ambiguous_below)
			rtt = now - request->time;
		deque_pop(&state->requests);
	}
	return rtt;
}

static s64 on_nak(struct roce_sender *sender, s64 now, s64 psn, const struct roce_packet *nak)
{
	roce_sender_acknowledge(sender, now, psn);
	if (psn == sender->unacknowledged) {
		roce_sender_rewind(sender);
		forget_requests(sender);
		roce_sender_tell_loss(sender, now, (struct roce_news){ .rtt = ROCE_NO_RTT });
	}
	return ROCE_NO_RTT;
}

static s64 waiting_since(struct roce_sender *sender)
{
	const struct request *request = deque_front(&sender->go_back_n.requests);

	return request ? request->time : ROCE_NEVER;
}

static void on_timeout(struct roce_sender *sender, s64 now)
{
	sender->go_back_n.ambiguous_below = sender->highest;
	roce_sender_rewind(sender);
	forget_requests(sender);
	roce_sender_tell_loss(sender, now,
			      (struct roce_news){ .rtt = ROCE_NO_RTT, .timed_out = true });
}

const struct roce_recovery_hooks roce_go_back_n_hooks = {
	.most_unacknowledged = ROCE_HALF_OF_PSNS,
	.psn_mask = ROCE_PSN_MASK,
	.start = start,
	.release = forget_requests,
	.on_sent = on_sent,
	.on_ack = on_ack,
	.on_nak = on_nak,
	.waiting_since = waiting_since,
	.on_timeout = on_timeout,
};
