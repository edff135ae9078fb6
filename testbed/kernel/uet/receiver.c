// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets are placed in any order. A trimmed one draws a NACK. An ACK goes out for every few
 * packets, and at once for the first, a marked one, a duplicate, or on request.
 *
 * Each packet is in the very next ACK, so that only loss ever makes the sender time out.
 */
#include "uet/receiver.h"

static u8 echo_of(const struct roce_arrival *arrival)
{
	return (arrival->packet.flags & UET_RESENT) | (arrival->marked ? UET_MARKED : 0);
}

static bool acknowledge(struct roce_receiver *receiver, const struct roce_arrival *arrival, s64 psn,
			struct roce_packet *reply)
{
	s64 last = receiver->unreported ? receiver->last_unreported : psn;
	s64 base = roce_max(last - (UET_MAP_BITS - 1), receiver->expected + 1), bit;

	*reply = (struct roce_packet){
		.opcode = ROCE_ACKNOWLEDGE,
		.psn = roce_max(psn, receiver->expected - UET_MOST_AHEAD),
		.flags = echo_of(arrival),
		.receipt.map_base = base,
		.receipt.cumulative = receiver->expected - 1,
		.receipt.received = receiver->received_bytes / 256,
		.receipt.early = receiver->early_packets,
	};
	for (bit = 0; bit < UET_MAP_BITS && base + bit < (s64)receiver->early.end; bit++)
		reply->receipt.map |= (u64)roce_receiver_has(receiver, base + bit) << bit;
	receiver->unreported = 0;
	return true;
}

/* Returns false if one map cannot hold this packet and the others that are not yet reported. */
static bool join_unreported(struct roce_receiver *receiver, s64 psn)
{
	s64 first = receiver->unreported ? roce_min(receiver->first_unreported, psn) : psn;
	s64 last = receiver->unreported ? roce_max(receiver->last_unreported, psn) : psn;

	if (last - first >= UET_MAP_BITS)
		return false;
	receiver->first_unreported = first;
	receiver->last_unreported = last;
	receiver->unreported++;
	return true;
}

bool uet_receiver_on_data(struct roce_receiver *receiver, const struct roce_arrival *arrival,
			  struct roce_packet *reply)
{
	const struct roce_packet *packet = &arrival->packet;
	s64 before = receiver->expected, ahead = (s32)(packet->psn - (u32)before),
	    psn = before + ahead;
	bool asks = packet->flags & ROCE_ACK_REQUEST;
	bool urgent = asks || arrival->marked || !receiver->received_bytes;

	receiver->trims += arrival->trimmed;
	if (ahead >= UET_MOST_AHEAD)
		return false;
	if (roce_receiver_has(receiver, psn))
		return acknowledge(receiver, arrival, psn, reply);
	if (arrival->trimmed) {
		*reply = (struct roce_packet){
			.opcode = UET_NACK,
			.psn = packet->psn,
			.flags = echo_of(arrival),
			.extension = arrival->on_last_hop ? UET_TRIMMED_ON_LAST_HOP : UET_TRIMMED,
		};
		return true;
	}
	if (!roce_receiver_place(receiver, packet, ahead))
		return false;
	receiver->received_bytes += packet->payload_bytes;
	receiver->early_packets += 1 - (receiver->expected - before);
	urgent |= receiver->asked && !receiver->early_packets;
	receiver->asked = (receiver->asked || asks) && receiver->early_packets;
	urgent |= !join_unreported(receiver, psn) || receiver->unreported >= receiver->ack_every;
	return urgent && acknowledge(receiver, arrival, psn, reply);
}
