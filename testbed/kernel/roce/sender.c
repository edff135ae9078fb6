// SPDX-License-Identifier: GPL-2.0-only
/* Cutting messages into RDMA writes and packets, within a window and at a controlled rate. */
#include "sender.h"
#include "uet/frames.h"

#define LARGEST_WRITE	      (1LL << 30)
#define MOST_CNPS_IN_A_PACKET 2048

struct write {
	s64 first;
	s64 last;
	s64 size;
	s64 offset; /* the bytes of all writes before it */
};

static const struct roce_recovery_hooks *const recoveries[ROCE_RECOVERIES] = {
	[ROCE_GO_BACK_N] = &roce_go_back_n_hooks,
	[ROCE_SELECTIVE_REPEAT] = &roce_selective_hooks,
	[ROCE_UET] = &uet_delivery_hooks,
};

static const struct roce_control_hooks *const controls[ROCE_CONTROLS] = {
	[ROCE_DCQCN] = &roce_dcqcn_hooks,
	[ROCE_SWIFT] = &roce_swift_hooks,
	[ROCE_NSCC] = &uet_nscc_hooks,
};

bool roce_sender_init(struct roce_sender *sender, const struct roce_settings *settings)
{
	memset(sender, 0, sizeof(*sender));
	sender->settings = settings;
	sender->recovery = recoveries[settings->recovery];
	sender->next = sender->highest = settings->first_psn;
	sender->unacknowledged = sender->unassigned = settings->first_psn;
	sender->routed = true;
	sender->stranded_since = ROCE_NEVER;
	deque_init(&sender->writes, sizeof(struct write), 0);
	deque_init(&sender->messages, sizeof(s64), 0);
	roce_pacer_init(&sender->pacer, settings->line_rate);
	sender->control.rate = ROCE_LINE_RATE;
	sender->control.deadline = ROCE_NEVER;
	sender->control.settings = settings;
	sender->control.base_rtt = settings->delay.base_rtt;
	sender->control.hooks = controls[settings->control];
	if (sender->control.hooks)
		sender->control.hooks->start(&sender->control);
	roce_pacer_set_rate(&sender->pacer, sender->control.rate, 0);
	return sender->recovery->start(sender);
}

void roce_sender_release(struct roce_sender *sender)
{
	sender->recovery->release(sender);
	deque_clear(&sender->writes);
	deque_clear(&sender->messages);
}

static bool has_unsent(const struct roce_sender *sender)
{
	return sender->next < sender->unassigned || !deque_is_empty(&sender->messages);
}

void roce_sender_post(struct roce_sender *sender, s64 now, s64 bytes)
{
	s64 *message;

	if (!has_unsent(sender))
		sender->pacer.busy_since = now;
	message = deque_push(&sender->messages);
	if (message)
		*message = bytes;
	else
		roce_sender_stop(sender, ROCE_NO_MEMORY);
}

/* ACKs that are on their way still measure round trips. */
void roce_sender_stop(struct roce_sender *sender, enum roce_sender_state why)
{
	if (sender->state == ROCE_RUNNING)
		sender->state = why;
}

void roce_sender_close_path(struct roce_sender *sender, u32 path)
{
	if (sender->recovery->on_path_closed)
		sender->recovery->on_path_closed(sender, path);
}

void roce_sender_on_reroute(struct roce_sender *sender)
{
	sender->control.base_rtt = sender->settings->delay.rerouted_base_rtt;
}

/* The most bytes from the first that is unacknowledged to the last that is sent, or 0 */
static s64 window_of(const struct roce_sender *sender)
{
	s64 fixed = sender->settings->window, own = sender->control.window;

	if (!own || sender->recovery->may_send)
		return fixed;
	return fixed ? roce_min(fixed, own) : own;
}

static s64 first_lost(struct roce_sender *sender)
{
	return sender->recovery->first_lost ? sender->recovery->first_lost(sender) : -1;
}

static bool has_room(const struct roce_sender *sender)
{
	s64 outstanding = sender->next_byte - sender->acknowledged_bytes,
	    window = window_of(sender);

	return sender->next - sender->unacknowledged < sender->recovery->most_unacknowledged &&
	       (!window || outstanding + sender->settings->path_mtu <= window);
}

/* If a cut has closed the window on packets that asked for no ACK, one more must go to ask. */
static bool may_advance(const struct roce_sender *sender)
{
	return has_unsent(sender) && (has_room(sender) || sender->unasked);
}

s64 roce_sender_due(struct roce_sender *sender, s64 now)
{
	bool was_able = sender->able;

	if (sender->routed ||
	    (deque_is_empty(&sender->messages) && deque_is_empty(&sender->writes)))
		sender->stranded_since = ROCE_NEVER;
	else
		sender->stranded_since = roce_min(sender->stranded_since, now);
	sender->able = sender->state == ROCE_RUNNING && sender->routed &&
		       (may_advance(sender) || first_lost(sender) >= 0) &&
		       (!sender->recovery->may_send || sender->recovery->may_send(sender));
	if (!sender->able)
		return ROCE_NEVER;
	if (!was_able)
		sender->pacer.able_since = now;
	return roce_pacer_due(&sender->pacer);
}

static const struct write *write_of(const struct roce_sender *sender, s64 psn)
{
	u64 low = sender->writes.first, high = sender->writes.end - 1;

	while (low < high) {
		u64 middle = low + (high - low) / 2;
		const struct write *write = deque_at(&sender->writes, middle);

		if (write->last < psn)
			low = middle + 1;
		else
			high = middle;
	}
	return deque_at(&sender->writes, low);
}

/* The write that holds `next`. A message gets its PSNs only now, and a huge one a piece at a time.
 */
static const struct write *current_write(struct roce_sender *sender)
{
	s64 mtu = sender->settings->path_mtu, *message;
	struct write *write;

	if (sender->sending < sender->writes.end)
		return deque_at(&sender->writes, sender->sending);
	write = deque_push(&sender->writes);
	if (!write)
		return NULL;
	message = deque_front(&sender->messages);
	write->size = roce_min(*message, LARGEST_WRITE);
	write->offset = sender->assigned_bytes;
	write->first = sender->unassigned;
	write->last = write->first + (write->size - 1) / mtu;
	sender->assigned_bytes += write->size;
	sender->unassigned = write->last + 1;
	*message -= write->size;
	if (!*message)
		deque_pop(&sender->messages);
	return write;
}

static struct roce_packet packet_of(const struct roce_sender *sender, const struct write *write,
				    s64 psn)
{
	static const u8 opcodes[2][2] = { { ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST },
					  { ROCE_WRITE_FIRST, ROCE_WRITE_ONLY } };
	s64 mtu = sender->settings->path_mtu;

	return (struct roce_packet){
		.opcode = opcodes[psn == write->first][psn == write->last],
		.psn = psn & sender->recovery->psn_mask,
		.payload_bytes = roce_min(mtu, write->size - (psn - write->first) * mtu),
		.extension = write->size,
	};
}

/* The last packet of a write on each path asks for an ACK, since any may be the last to arrive. */
static void advance(struct roce_sender *sender, const struct write *write,
		    struct roce_packet *packet)
{
	const struct roce_settings *settings = sender->settings;
	s64 psn = sender->next++;

	sender->next_byte += packet->payload_bytes;
	sender->sending += psn == write->last;
	if (sender->window_end && sender->next_byte + settings->path_mtu > sender->window_end) {
		sender->window_end = 0;
		packet->flags = ROCE_ACK_REQUEST;
	}
	if (psn == write->last || !has_room(sender))
		packet->flags = ROCE_ACK_REQUEST;
	if (!sender->recovery->may_send &&
	    (write->last - psn < settings->paths || !(sender->next % settings->ack_every)))
		packet->flags = ROCE_ACK_REQUEST;
	sender->unasked = !packet->flags;
}

bool roce_sender_send(struct roce_sender *sender, s64 now, u32 path,
		      struct roce_departure *departure)
{
	struct roce_packet *packet = &departure->packet;
	s64 lost = first_lost(sender), psn = lost < 0 ? sender->next : lost;
	const struct write *write = lost < 0 ? current_write(sender) : write_of(sender, lost);
	u32 line_bytes;

	if (write) {
		*packet = packet_of(sender, write, psn);
		if (lost < 0)
			advance(sender, write, packet);
	}
	if (!write || !sender->recovery->on_sent(sender, now, psn, path, packet)) {
		roce_sender_stop(sender, ROCE_NO_MEMORY);
		return false;
	}
	departure->write_end = write->offset + write->size;
	departure->final = psn == write->last;
	departure->again = psn < sender->highest;
	sender->highest = roce_max(sender->highest, sender->next);
	sender->sent_bytes = roce_max(sender->sent_bytes, sender->next_byte);
	sender->packets++;
	sender->retransmits += departure->again;

	line_bytes = packet->payload_bytes + ROCE_FRAMING_BYTES;
	line_bytes += sender->settings->recovery == ROCE_UET ?
			      UET_HEADER_BYTES :
			      roce_head_bytes(packet->opcode) + ROCE_ICRC_BYTES;
	roce_pacer_on_sent(&sender->pacer, now, line_bytes, departure->again);
	if (sender->control.rate < (s64)ROCE_LINE_RATE && sender->control.hooks->on_sent) {
		sender->control.hooks->on_sent(&sender->control, line_bytes);
		roce_pacer_set_rate(&sender->pacer, sender->control.rate, now);
	}
	return true;
}

/*
 * A packet that was about to fill the window still asks for an ACK when the window moves on. Or
 * requests would thin out, and a small window would stand idle for longer.
 */
static void keep_window_end(struct roce_sender *sender)
{
	const struct roce_settings *settings = sender->settings;
	s64 window = window_of(sender), end = sender->acknowledged_bytes + window;

	if (window && !sender->window_end && has_room(sender) &&
	    (end - sender->next_byte) / settings->path_mtu < settings->ack_every)
		sender->window_end = end;
}

bool roce_sender_acknowledge(struct roce_sender *sender, s64 now, s64 below)
{
	const struct write *write;

	if (below <= sender->unacknowledged || below > sender->highest)
		return false;
	keep_window_end(sender);
	while ((write = deque_front(&sender->writes)) && write->last < below)
		deque_pop(&sender->writes);
	sender->unacknowledged = below;
	sender->acknowledged_bytes =
		write ? write->offset + (below - write->first) * sender->settings->path_mtu :
			sender->assigned_bytes;
	roce_retry_on_progress(&sender->retry, &sender->settings->retry, now);
	if (sender->next <= below) /* after a needless timeout, ACKs overtake the resending */
		roce_sender_rewind(sender);
	return true;
}

void roce_sender_rewind(struct roce_sender *sender)
{
	sender->next = sender->unacknowledged;
	sender->next_byte = sender->acknowledged_bytes;
	sender->sending = sender->writes.first;
}

static void run_control(struct roce_sender *sender, s64 now)
{
	struct roce_control *control = &sender->control;

	while (control->deadline <= now) {
		s64 time = control->deadline;

		control->hooks->on_deadline(control);
		roce_pacer_set_rate(&sender->pacer, control->rate, time);
	}
}

static void on_cnp(struct roce_sender *sender, s64 now, const struct roce_packet *cnp)
{
	struct roce_control *control = &sender->control;
	s64 earlier;

	sender->cnps++;
	if (!control->hooks || !control->hooks->on_cnp)
		return;
	run_control(sender, now);
	for (earlier = roce_min(cnp->psn, MOST_CNPS_IN_A_PACKET); earlier >= 0; earlier--)
		control->hooks->on_cnp(control, now - earlier * cnp->extension);
	roce_pacer_set_rate(&sender->pacer, control->rate, now);
}

void roce_sender_tell_ack(struct roce_sender *sender, s64 now, struct roce_news news)
{
	struct roce_control *control = &sender->control;

	if (!control->hooks || !control->hooks->on_ack)
		return;
	control->hooks->on_ack(control, now, &news);
	roce_pacer_set_rate(&sender->pacer, control->rate, now);
}

void roce_sender_tell_loss(struct roce_sender *sender, s64 now, struct roce_news news)
{
	struct roce_control *control = &sender->control;

	if (!control->hooks || !control->hooks->on_loss)
		return;
	control->hooks->on_loss(control, now, &news);
	roce_pacer_set_rate(&sender->pacer, control->rate, now);
}

s64 roce_sender_unwrap(const struct roce_sender *sender, u32 psn)
{
	s64 mask = sender->recovery->psn_mask, base = sender->unacknowledged - (mask + 1) / 2;

	return base + ((psn - base) & mask);
}

s64 roce_sender_on_feedback(struct roce_sender *sender, s64 now, const struct roce_packet *packet)
{
	s64 psn = roce_sender_unwrap(sender, packet->psn), rtt;

	sender->clear_path = -1;
	if (sender->recovery->on_feedback)
		return sender->recovery->on_feedback(sender, now, packet);
	if (packet->opcode == ROCE_CNP) {
		on_cnp(sender, now, packet);
		return ROCE_NO_RTT;
	}
	if (packet->extension >> 24 == ROCE_NAK_SYNDROME) {
		sender->naks++;
		rtt = sender->recovery->on_nak(sender, now, psn, packet);
	} else {
		rtt = sender->recovery->on_ack(sender, now, psn);
	}
	if (rtt != ROCE_NO_RTT) {
		s64 bytes = sender->acknowledged_bytes - sender->told_bytes;

		sender->told_bytes += bytes;
		roce_sender_tell_ack(sender, now, (struct roce_news){ .bytes = bytes, .rtt = rtt });
	}
	return rtt;
}

static s64 next_expiry(struct roce_sender *sender)
{
	return sender->recovery->next_expiry ? sender->recovery->next_expiry(sender) : ROCE_NEVER;
}

static s64 timeout_at(struct roce_sender *sender)
{
	s64 since = sender->recovery->waiting_since(sender);

	if (since == ROCE_NEVER)
		since = sender->stranded_since;
	if (since == ROCE_NEVER)
		return ROCE_NEVER;
	return roce_max(since, sender->retry.last_progress) +
	       roce_retry_wait(&sender->retry, &sender->settings->retry);
}

s64 roce_sender_deadline(struct roce_sender *sender)
{
	if (sender->state != ROCE_RUNNING)
		return ROCE_NEVER;
	return roce_min(roce_min(timeout_at(sender), next_expiry(sender)),
			sender->control.deadline);
}

void roce_sender_on_time(struct roce_sender *sender, s64 now)
{
	if (sender->state != ROCE_RUNNING)
		return;
	run_control(sender, now);
	if (next_expiry(sender) <= now)
		sender->recovery->expire(sender, now);
	if (timeout_at(sender) > now)
		return;
	sender->timeouts++;
	if (!roce_retry_on_timeout(&sender->retry, &sender->settings->retry)) {
		roce_sender_stop(sender, ROCE_GAVE_UP);
		return;
	}
	sender->stranded_since = ROCE_NEVER;
	sender->recovery->on_timeout(sender, now);
}
