// SPDX-License-Identifier: GPL-2.0-only
/* A queue pair at work: joining the protocols in roce/ and uet/ to ports, timers and the owner's
 * rings. */
#include "nic/nic.h"

/* A sprayed queue pair uses its ports evenly: none gets further than this ahead of another. */
#define MOST_PACKETS_AHEAD 16
/* Ultra Ethernet may measure every packet's round trip, and the log takes one in so many. */
#define UET_RTTS_A_ROW 8

static void publish(struct nic_queue_pair *pair, u64 now)
{
	const struct roce_sender *sender = &pair->sender;
	struct nic_status *status = pair->status;

	status->sent_bytes = sender->sent_bytes;
	status->acknowledged_bytes = sender->acknowledged_bytes;
	status->packets = sender->packets;
	status->retransmits = sender->retransmits;
	status->timeouts = sender->timeouts;
	status->naks = sender->naks;
	status->cnps = sender->cnps;
	if (sender->state > ROCE_STOPPED && !pair->failure_told) {
		pair->failure_told = true;
		nic_complete(pair->given.index,
			     sender->state == ROCE_GAVE_UP ? NIC_GAVE_UP : NIC_NO_MEMORY, 0, now);
	}
}

/* The port that has sent least is asked first. */
static void offer(struct nic_routing *routing, bool ready, u64 now)
{
	struct nic_leg *legs = routing->legs;
	u32 i, least = 0;

	for (i = 1; i < routing->leg_count; i++)
		if (legs[i].sent < legs[least].sent)
			least = i;
	for (i = 0; i < routing->leg_count; i++) {
		u32 at =
			least + i < routing->leg_count ? least + i : least + i - routing->leg_count;

		fabric_source_offer(&legs[at].source,
				    ready && legs[at].sent < legs[least].sent + MOST_PACKETS_AHEAD,
				    now);
	}
}

static void wake_by(struct nic_queue_pair *pair, s64 time)
{
	if (time != ROCE_NEVER)
		fabric_event_by(&pair->timer, time);
}

/* Call this after anything that may have changed the sender. */
void nic_refresh(struct nic_queue_pair *pair, u64 now)
{
	s64 due = roce_sender_due(&pair->sender, now);

	if (pair->routing)
		offer(pair->routing, due <= (s64)now, now);
	if (due > (s64)now)
		wake_by(pair, due);
	wake_by(pair, roce_sender_deadline(&pair->sender));
	publish(pair, now);
}

static void run_out_of_memory(struct nic_queue_pair *pair, u64 now)
{
	roce_sender_stop(&pair->sender, ROCE_NO_MEMORY);
	nic_refresh(pair, now);
}

struct sk_buff *nic_pull(struct fabric_source *source, u64 now)
{
	struct nic_leg *leg = container_of(source, struct nic_leg, source);
	struct nic_queue_pair *pair = leg->pair;
	u32 path = uet_balancer_next(&leg->balancer, pair->given.settings.balance, now);
	struct roce_departure departure;
	struct sk_buff *skb = NULL;

	if (roce_sender_send(&pair->sender, now, path, &departure))
		skb = nic_frame(source->port, nic_is_uet(pair), &pair->paths[path],
				&departure.packet);
	if (!skb) {
		run_out_of_memory(pair, now);
		return NULL;
	}
	leg->sent++;
	source->likely = skb->len;
	if (departure.final || (departure.again && departure.packet.flags))
		nic_log_departure(pair, departure.write_end, departure.final, now);
	nic_refresh(pair, now);
	return skb;
}

static void answer(struct nic_queue_pair *pair, const struct roce_packet *packet, u64 now)
{
	bool cnp = packet->opcode == ROCE_CNP;
	struct fabric_port *port = cnp ? pair->routing->cnp_port : pair->routing->reply_port;
	struct sk_buff *skb;

	if (!port->sch)
		return;
	skb = nic_frame(port, nic_is_uet(pair), cnp ? &pair->given.cnps : &pair->given.replies,
			packet);
	if (skb)
		fabric_inject(port, skb, now);
	else
		run_out_of_memory(pair, now);
}

void nic_on_timer(struct fabric_event *timer, u64 now)
{
	struct nic_queue_pair *pair = container_of(timer, struct nic_queue_pair, timer);
	s64 timeouts = pair->sender.timeouts;
	struct roce_packet cnp;
	u32 i;

	if (roce_notifier_on_time(&pair->notifier, &pair->given.settings.dcqcn, now, &cnp))
		answer(pair, &cnp, now);
	wake_by(pair, roce_notifier_deadline(&pair->notifier));
	roce_sender_on_time(&pair->sender, now);
	for (i = 0;
	     pair->sender.timeouts != timeouts && pair->routing && i < pair->routing->leg_count;
	     i++)
		uet_balancer_on_timeout(&pair->routing->legs[i].balancer,
					now + pair->given.settings.freeze);
	nic_refresh(pair, now);
}

static void on_mark(struct nic_queue_pair *pair, u8 weight, u64 now)
{
	const struct roce_dcqcn_settings *settings = &pair->given.settings.dcqcn;
	struct roce_notifier *notifier =
		settings->cnps_per_port ? &pair->routing->cnp_port->notifier : &pair->notifier;
	struct roce_packet cnp;

	if (roce_notifier_on_mark(notifier, settings, now, weight, &cnp))
		answer(pair, &cnp, now);
	wake_by(pair, roce_notifier_deadline(notifier));
}

static void on_data(struct nic_queue_pair *pair, const struct roce_arrival *arrival, u64 now)
{
	struct roce_receiver *receiver = &pair->receiver;
	s64 writes = receiver->writes;
	struct roce_packet reply;

	if (nic_is_uet(pair) ? uet_receiver_on_data(receiver, arrival, &reply) :
			       roce_receiver_on_data(receiver, &arrival->packet, &reply))
		answer(pair, &reply, now);
	pair->status->delivered_bytes = receiver->delivered_bytes;
	if (arrival->trimmed)
		pair->status->trims = receiver->trims;
	if (receiver->writes != writes)
		nic_log_arrival(pair, now);
	if (receiver->no_memory)
		run_out_of_memory(pair, now);
	if (arrival->marked && pair->given.settings.control == ROCE_DCQCN)
		on_mark(pair, arrival->mark_weight, now);
}

static void on_clear(struct nic_routing *routing, u32 path)
{
	struct nic_leg *leg;

	for (leg = routing->legs; leg < routing->legs + routing->leg_count; leg++)
		if (leg->port_id == routing->port_of_path[path])
			uet_balancer_on_clear(&leg->balancer, path);
}

static void on_feedback(struct nic_queue_pair *pair, const struct roce_packet *packet, u64 now)
{
	s64 rtt = roce_sender_on_feedback(&pair->sender, now, packet);

	if (pair->sender.clear_path >= 0 && pair->given.settings.balance == UET_REPS)
		on_clear(pair->routing, pair->sender.clear_path);
	if (rtt != ROCE_NO_RTT) {
		pair->status->round_trip = rtt;
		if (!nic_is_uet(pair) || !(pair->round_trips++ % UET_RTTS_A_ROW))
			nic_log_rtt(pair, rtt, now);
	}
	nic_refresh(pair, now);
}

/* The queue pair that a frame is for, if that has an end on the host that the frame has reached */
static struct nic_queue_pair *addressee(const struct sk_buff *skb,
					const struct roce_arrival *arrival, bool is_uet)
{
	u32 index = arrival->queue_pair - NIC_FIRST_NUMBER;
	struct nic_queue_pair *pair = nic && index < nic->pair_count ? nic->pairs[index] : NULL;
	const struct roce_address *address;

	if (!pair || !pair->routing || nic_is_uet(pair) != is_uet)
		return NULL;
	address = roce_is_data(arrival->packet.opcode) ? pair->paths : &pair->given.replies;
	return memcmp(address->macs, skb->dev->dev_addr, ETH_ALEN) ? NULL : pair;
}

/* Every frame that reaches a host's port comes here first. Others go on to the host's stack. */
rx_handler_result_t nic_receive(struct sk_buff **skb)
{
	struct nic_queue_pair *pair;
	struct roce_arrival arrival = {};
	u8 ip[UET_PARSED_BYTES] = {};
	bool is_uet;

	if ((*skb)->protocol != htons(ETH_P_IP) || (*skb)->len < ROCE_PARSED_BYTES ||
	    skb_copy_bits(*skb, 0, ip, min_t(u32, sizeof(ip), (*skb)->len)))
		return RX_HANDLER_PASS;
	is_uet = uet_parse(ip, &arrival);
	if (!is_uet && !roce_parse(ip, &arrival))
		return RX_HANDLER_PASS;
	spin_lock(&fabric_lock);
	pair = addressee(*skb, &arrival, is_uet);
	if (pair && roce_is_data(arrival.packet.opcode))
		on_data(pair, &arrival, ktime_get_ns());
	else if (pair)
		on_feedback(pair, &arrival.packet, ktime_get_ns());
	spin_unlock(&fabric_lock);
	if (!pair)
		return RX_HANDLER_PASS;
	consume_skb(*skb);
	return RX_HANDLER_CONSUMED;
}
