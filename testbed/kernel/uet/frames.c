// SPDX-License-Identifier: GPL-2.0-only
/* Building and reading frames. A test holds their bytes equal to scapy's. */
#include "uet/frames.h"
#include "roce/udp.h"

/* Offsets from the IP header. The two contexts together hold the number of the queue pair. */
enum {
	TYPE_AT = UDP_PAYLOAD_AT,
	FLAGS_AT = 29,
	ACKED_OFFSET_AT = 30,
	CODE_AT = 30,
	PSN_AT = 32,
	CONTEXTS_AT = 36,
	MESSAGE_FLAGS_AT = 41,
	MAP_OFFSET_AT = 42,
	MAP_AT = 44,
	RECEIVED_AT = 54, /* after a byte that stays 0 */
	EARLY_AT = 58,
	MESSAGE_SIZE_AT = 80,
};

enum { WANTS_ACK = 0x08, FIRST = 0x01, LAST = 0x02 };

/* By the flags FIRST and LAST */
static const u8 opcodes[] = { ROCE_WRITE_MIDDLE, ROCE_WRITE_FIRST, ROCE_WRITE_LAST,
			      ROCE_WRITE_ONLY };

static unsigned int template_of(u8 opcode)
{
	return roce_is_data(opcode) ? 0 : opcode == ROCE_ACKNOWLEDGE ? 1 : 2;
}

u32 uet_head_bytes(u8 opcode)
{
	static const u8 bytes[] = { UET_HEADER_BYTES, ETHERNET_BYTES + UDP_PAYLOAD_AT + 32,
				    ETHERNET_BYTES + UDP_PAYLOAD_AT + 16 };

	return bytes[template_of(opcode)];
}

static void put_receipt(u8 *ip, const struct roce_packet *ack)
{
	const struct uet_receipt *receipt = &ack->receipt;

	put16(ip + ACKED_OFFSET_AT, ack->psn - receipt->cumulative);
	put32(ip + PSN_AT, receipt->cumulative);
	put16(ip + MAP_OFFSET_AT, receipt->map_base - receipt->cumulative);
	put32(ip + MAP_AT, receipt->map >> 32);
	put32(ip + MAP_AT + 4, receipt->map);
	put32(ip + RECEIVED_AT, receipt->received & 0xffffff);
	put16(ip + EARLY_AT, receipt->early);
}

void uet_frame(const struct uet_framer *framer, const struct roce_address *address,
	       const struct roce_packet *packet, u8 *head)
{
	u32 bytes = uet_head_bytes(packet->opcode);
	u8 *ip = head + ETHERNET_BYTES, place;

	memcpy(head, framer->templates[template_of(packet->opcode)], bytes);
	put_udp(head, address, bytes - ETHERNET_BYTES + packet->payload_bytes);
	ip[FLAGS_AT] |= packet->flags & (UET_RESENT | UET_MARKED);
	put32(ip + PSN_AT, packet->psn);
	put32(ip + CONTEXTS_AT, address->queue_pair);
	if (packet->opcode == ROCE_ACKNOWLEDGE) {
		put_receipt(ip, packet);
	} else if (packet->opcode == UET_NACK) {
		ip[CODE_AT] = packet->extension;
	} else {
		for (place = 0; place < (FIRST | LAST) && opcodes[place] != packet->opcode;)
			place++;
		ip[FLAGS_AT] |= packet->flags & ROCE_ACK_REQUEST ? WANTS_ACK : 0;
		ip[MESSAGE_FLAGS_AT] = place;
		put32(ip + MESSAGE_SIZE_AT, packet->extension);
	}
}

static u32 offset_at(const u8 *at)
{
	return (get16(at) ^ 0x8000) - 0x8000;
}

static void get_receipt(const u8 *ip, struct roce_packet *ack)
{
	ack->receipt = (struct uet_receipt){
		.map = (u64)get32(ip + MAP_AT) << 32 | get32(ip + MAP_AT + 4),
		.map_base = ack->psn + offset_at(ip + MAP_OFFSET_AT),
		.cumulative = ack->psn,
		.received = get32(ip + RECEIVED_AT) & 0xffffff,
		.early = get16(ip + EARLY_AT),
	};
	ack->psn += offset_at(ip + ACKED_OFFSET_AT);
}

bool uet_parse(const u8 ip[UET_PARSED_BYTES], struct roce_arrival *arrival)
{
	struct roce_packet *packet = &arrival->packet;
	u32 sent = UDP_AT + get16(ip + UDP_LENGTH_AT);

	if (!is_udp_to(ip, UET_UDP_PORT))
		return false;
	*arrival = (struct roce_arrival){
		.packet.psn = get32(ip + PSN_AT),
		.packet.flags = ip[FLAGS_AT] & (UET_RESENT | UET_MARKED),
		.queue_pair = get32(ip + CONTEXTS_AT),
		.marked = (ip[TOS_AT] & ECN_CE) == ECN_CE,
		.trimmed = get16(ip + IP_LENGTH_AT) < sent,
		.on_last_hop = ip[TOS_AT] >> 2 == UET_LAST_HOP_DSCP,
	};
	switch (ip[TYPE_AT] >> 3) {
	case UET_TYPE_REQUEST:
		packet->opcode = opcodes[ip[MESSAGE_FLAGS_AT] & (FIRST | LAST)];
		packet->flags |= ip[FLAGS_AT] & WANTS_ACK ? ROCE_ACK_REQUEST : 0;
		packet->payload_bytes = ETHERNET_BYTES + sent - UET_HEADER_BYTES;
		return packet->payload_bytes <= ROCE_LARGEST_PAYLOAD;
	case UET_TYPE_ACK:
		packet->opcode = ROCE_ACKNOWLEDGE;
		get_receipt(ip, packet);
		return true;
	case UET_TYPE_NACK:
		packet->opcode = UET_NACK;
		packet->extension = ip[CODE_AT];
		return true;
	}
	return false;
}

void uet_trim(u8 *ip, bool on_last_hop)
{
	if (on_last_hop)
		ip[TOS_AT] = UET_LAST_HOP_DSCP << 2 | (ip[TOS_AT] & ECN_CE);
	put_ip_length(ip, UET_HEADER_BYTES - ETHERNET_BYTES);
}
