// SPDX-License-Identifier: GPL-2.0-only
/* Building and reading frames. A test holds their bytes equal to scapy's. */
#include "udp.h"

#define CRC_POLYNOMIAL 0xedb88320U
#define CRC_ONE	       (1U << 31)

/* Offsets from the IP header */
enum {
	OPCODE_AT = UDP_PAYLOAD_AT,
	PAD_AT = 29,
	QUEUE_PAIR_AT = 32,
	PSN_AT = 36,
	EXTENSION_AT = 40,
	WRITE_SIZE_AT = 52,
};

/* The ICRC reads the bytes that a switch may change as all ones. */
static const u8 variant[ROCE_LONGEST_TEMPLATE] = {
	[TOS_AT] = 0xff,	  [TTL_AT] = 0xff,
	[IP_CHECKSUM_AT] = 0xff,  0xff,
	[UDP_CHECKSUM_AT] = 0xff, 0xff,
	[QUEUE_PAIR_AT] = 0xff,
};

static const u8 opcodes[ROCE_OPCODES] = { ROCE_WRITE_FIRST, ROCE_WRITE_MIDDLE, ROCE_WRITE_LAST,
					  ROCE_WRITE_ONLY,  ROCE_ACKNOWLEDGE,  ROCE_CNP };

static unsigned int template_of(u8 opcode)
{
	unsigned int i = 0;

	while (i < ROCE_OPCODES && opcodes[i] != opcode)
		i++;
	return i;
}

static bool has_reth(u8 opcode)
{
	return opcode == ROCE_WRITE_FIRST || opcode == ROCE_WRITE_ONLY;
}

static u32 times_x(u32 crc)
{
	return crc >> 1 ^ (CRC_POLYNOMIAL & -(crc & 1));
}

static u32 multiply(u32 a, u32 b)
{
	u32 product = 0;

	for (; a; a <<= 1, b = times_x(b))
		product ^= b & -(a >> 31);
	return product;
}

static u32 add_byte(const struct roce_framer *framer, u32 crc, u8 byte)
{
	return crc >> 8 ^ framer->crc_of_byte[0][(crc ^ byte) & 0xff];
}

static u32 word_at(const u8 *at)
{
	return at[0] | at[1] << 8 | at[2] << 16 | (u32)at[3] << 24;
}

static u32 add_word(const struct roce_framer *framer, u32 crc, u32 word)
{
	crc ^= word;
	return framer->crc_of_byte[3][crc & 0xff] ^ framer->crc_of_byte[2][crc >> 8 & 0xff] ^
	       framer->crc_of_byte[1][crc >> 16 & 0xff] ^ framer->crc_of_byte[0][crc >> 24];
}

void roce_framer_init(struct roce_framer *framer,
		      const u8 templates[ROCE_OPCODES][ROCE_LONGEST_TEMPLATE])
{
	u32 i, bit, crc;

	memcpy(framer->templates, templates, sizeof(framer->templates));
	for (i = 0; i < 256; i++) {
		for (crc = i, bit = 0; bit < 32; bit++) {
			crc = times_x(crc);
			framer->crc_of_byte[bit / 8][i] = crc;
		}
	}
	for (crc = CRC_ONE, i = 0; i <= ROCE_LARGEST_PAYLOAD; i++) {
		if (!(i % 4))
			framer->after_zeros[i / 4] = crc;
		crc = add_byte(framer, crc, 0);
	}
}

u32 roce_head_bytes(u8 opcode)
{
	u32 plain = ROCE_HEADER_BYTES - ROCE_ICRC_BYTES;

	if (opcode == ROCE_ACKNOWLEDGE)
		return plain + 4;
	return has_reth(opcode) || opcode == ROCE_CNP ? plain + 16 : plain;
}

/* The ICRC starts with eight bytes of ones. The first four of them cancel CRC-32's own start. */
static u32 icrc_of(const struct roce_framer *framer, const u8 *ip, u32 bytes, u32 zeros)
{
	u32 crc = add_word(framer, 0, ~0U), at;

	for (at = 0; at < bytes; at += 4)
		crc = add_word(framer, crc, word_at(ip + at) | word_at(variant + at));
	return ~(zeros ? multiply(framer->after_zeros[zeros / 4], crc) : crc);
}

void roce_frame(const struct roce_framer *framer, const struct roce_address *address,
		const struct roce_packet *packet, u8 *head, u8 icrc[ROCE_ICRC_BYTES])
{
	u32 headers = roce_head_bytes(packet->opcode) - ETHERNET_BYTES;
	u32 padded = roce_padded(packet->payload_bytes);
	u32 ip_length = headers + padded + ROCE_ICRC_BYTES, crc, i;
	u8 *ip = head + ETHERNET_BYTES;

	memcpy(head, framer->templates[template_of(packet->opcode)], ETHERNET_BYTES + headers);
	put_udp(head, address, ip_length);
	ip[PAD_AT] |= (padded - packet->payload_bytes) << 4;
	put32(ip + QUEUE_PAIR_AT,
	      (u32)ip[QUEUE_PAIR_AT] << 24 | (address->queue_pair & ROCE_PSN_MASK));
	put32(ip + PSN_AT, (u32)packet->flags << 24 | (packet->psn & ROCE_PSN_MASK));
	if (headers > EXTENSION_AT)
		put32(ip + (has_reth(packet->opcode) ? WRITE_SIZE_AT : EXTENSION_AT),
		      packet->extension);

	crc = icrc_of(framer, ip, headers, padded);
	for (i = 0; i < ROCE_ICRC_BYTES; i++)
		icrc[i] = crc >> 8 * i;
}

bool roce_parse(const u8 ip[ROCE_PARSED_BYTES], struct roce_arrival *arrival)
{
	struct roce_packet *packet = &arrival->packet;

	if (!is_udp_to(ip, ROCE_UDP_PORT) || template_of(ip[OPCODE_AT]) == ROCE_OPCODES)
		return false;
	packet->opcode = ip[OPCODE_AT];
	packet->flags = ip[PSN_AT];
	packet->psn = get32(ip + PSN_AT) & ROCE_PSN_MASK;
	packet->extension = get32(ip + EXTENSION_AT);
	packet->payload_bytes = ETHERNET_BYTES + get16(ip + IP_LENGTH_AT) - ROCE_ICRC_BYTES -
				roce_head_bytes(packet->opcode) - (ip[PAD_AT] >> 4 & 3);
	arrival->queue_pair = get32(ip + QUEUE_PAIR_AT) & ROCE_PSN_MASK;
	arrival->marked = (ip[TOS_AT] & ECN_CE) == ECN_CE;
	arrival->mark_weight = ip[QUEUE_PAIR_AT] & 0x3f;
	return packet->payload_bytes <= ROCE_LARGEST_PAYLOAD;
}
