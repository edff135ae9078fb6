// SPDX-License-Identifier: GPL-2.0-only
/*
 * Taking data packets. At a gap, go-back-N sends one NAK and drops in silence until it is filled.
 * Selective repeat keeps what comes early, and names each such packet in a NAK: see selective.c.
 */
#include "receiver.h"

/* An early packet is kept as its payload's size and these flags. */
#define PRESENT	     0x8000
#define ENDS_A_WRITE 0x4000

void roce_receiver_init(struct roce_receiver *receiver, const struct roce_settings *settings)
{
	*receiver = (struct roce_receiver){
		.expected = settings->first_psn,
		.selective = settings->recovery == ROCE_SELECTIVE_REPEAT,
		.ack_every = settings->ack_every,
	};
	deque_init(&receiver->early, sizeof(u16), settings->first_psn);
}

void roce_receiver_release(struct roce_receiver *receiver)
{
	deque_clear(&receiver->early);
}

static u16 record_of(const struct roce_packet *packet)
{
	return packet->payload_bytes | PRESENT | (packet->opcode >= ROCE_WRITE_LAST) * ENDS_A_WRITE;
}

static void accept(struct roce_receiver *receiver, u16 record)
{
	receiver->expected++;
	receiver->nak_sent = false;
	receiver->delivered_bytes += record % ENDS_A_WRITE;
	receiver->writes += !!(record & ENDS_A_WRITE);
}

static bool answer(struct roce_packet *reply, s64 psn, u32 syndrome, s64 number, u8 flags)
{
	*reply = (struct roce_packet){
		.opcode = ROCE_ACKNOWLEDGE,
		.psn = psn & ROCE_PSN_MASK,
		.extension = syndrome << 24 | (number & ROCE_PSN_MASK),
		.flags = flags,
	};
	return true;
}

static bool acknowledge(const struct roce_receiver *receiver, struct roce_packet *reply)
{
	return answer(reply, receiver->expected - 1, ROCE_ACK_SYNDROME, receiver->writes, 0);
}

static bool keep_early(struct roce_receiver *receiver, const struct roce_packet *packet, u32 ahead)
{
	struct deque *early = &receiver->early;
	u64 psn = receiver->expected + ahead;

	if (early->first != (u64)receiver->expected) { /* it is empty, and has fallen behind */
		deque_clear(early);
		deque_init(early, sizeof(u16), receiver->expected);
	}
	while (early->end <= psn) {
		if (!deque_push(early)) {
			receiver->no_memory = true;
			return false;
		}
	}
	*(u16 *)deque_at(early, psn) = record_of(packet);
	return true;
}

bool roce_receiver_has(const struct roce_receiver *receiver, s64 psn)
{
	return psn < receiver->expected ||
	       (psn < (s64)receiver->early.end && *(u16 *)deque_at(&receiver->early, psn));
}

bool roce_receiver_place(struct roce_receiver *receiver, const struct roce_packet *packet,
			 u32 ahead)
{
	const u16 *record;

	if (ahead)
		return keep_early(receiver, packet, ahead);
	accept(receiver, record_of(packet));
	if (deque_is_empty(&receiver->early))
		return true;
	deque_pop(&receiver->early);
	while ((record = deque_front(&receiver->early)) && *record) {
		accept(receiver, *record);
		deque_pop(&receiver->early);
	}
	return true;
}

static bool name_early(struct roce_receiver *receiver, const struct roce_packet *packet, u32 ahead,
		       struct roce_packet *reply)
{
	u8 seen = 0, bit;

	if (ahead >= ROCE_MOST_AHEAD || !keep_early(receiver, packet, ahead))
		return false;
	for (bit = 0; bit < ROCE_RESERVED_BITS && bit < ahead; bit++)
		seen |= roce_receiver_has(receiver, receiver->expected + ahead - 1 - bit) << bit;
	return answer(reply, receiver->expected, ROCE_NAK_SYNDROME,
		      ahead + (packet->flags & ROCE_ATTEMPT_MASK) * ROCE_MOST_AHEAD, seen);
}

bool roce_receiver_on_data(struct roce_receiver *receiver, const struct roce_packet *packet,
			   struct roce_packet *reply)
{
	u32 ahead = (packet->psn - receiver->expected) & ROCE_PSN_MASK;

	if (!ahead) {
		bool fills_a_gap = !deque_is_empty(&receiver->early);

		roce_receiver_place(receiver, packet, 0);
		if (fills_a_gap)
			return acknowledge(receiver, reply);
	} else if (ahead < ROCE_HALF_OF_PSNS) {
		if (receiver->selective)
			return name_early(receiver, packet, ahead, reply);
		if (receiver->nak_sent)
			return false;
		receiver->nak_sent = true;
		return answer(reply, receiver->expected, ROCE_NAK_SYNDROME, receiver->writes, 0);
	}
	return packet->flags & ROCE_ACK_REQUEST && acknowledge(receiver, reply);
}
