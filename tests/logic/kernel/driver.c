/*
 * Drives the protocol library from lines on standard input, and answers each with a line of
 * numbers. tests/logic/kernel/conftest.py builds it with the sanitizers.
 */
#include <stdio.h>

#include "roce/notifier.h"
#include "roce/receiver.h"
#include "roce/sender.h"
#include "uet/balancer.h"
#include "uet/receiver.h"

s64 allocations_left = -1;

static struct roce_settings settings;
static struct roce_sender sender;
static struct roce_receiver receiver;
static struct roce_notifier notifier;
static struct roce_framer framer;
static struct uet_framer uet;
static struct roce_address uet_address;
static u32 paths[64];
static struct uet_balancer balancer;
static bool is_open;

static s64 number(void)
{
	s64 value;

	if (scanf("%lld", &value) != 1)
		abort();
	return value;
}

static void bytes(void *into, size_t size)
{
	for (u8 *at = into; size--; at++)
		*at = number();
}

static struct roce_packet packet(void)
{
	struct roce_packet read = {};

	read.opcode = number();
	read.psn = number();
	read.flags = number();
	read.payload_bytes = number();
	read.extension = number();
	return read;
}

static void show(const struct roce_packet *p)
{
	printf("%u %u %u %u %u ", p->opcode, p->psn, p->flags, p->payload_bytes, p->extension);
}

static void close_pair(void)
{
	if (is_open) {
		roce_sender_release(&sender);
		roce_receiver_release(&receiver);
	}
	is_open = false;
}

static void open_pair(void)
{
	close_pair();
	for (size_t i = 0; i < sizeof(settings) / sizeof(s64); i++)
		((s64 *)&settings)[i] = number();
	allocations_left = number();
	notifier = (struct roce_notifier){};
	balancer = (struct uet_balancer){ .paths = paths, .count = roce_min(settings.paths, 64) };
	for (u32 i = 0; i < balancer.count; i++)
		paths[i] = i;
	is_open = roce_settings_are_valid(&settings);
	if (is_open)
		roce_receiver_init(&receiver, &settings);
	printf("%d", is_open && roce_sender_init(&sender, &settings));
}

static void frame(void)
{
	u8 head[ROCE_LONGEST_TEMPLATE + ROCE_PARSED_BYTES] = {}, icrc[ROCE_ICRC_BYTES];
	struct roce_packet given = packet();
	struct roce_address address;
	struct roce_arrival arrival;

	bytes(&address, sizeof(address));
	roce_frame(&framer, &address, &given, head, icrc);
	if (!roce_parse(head + 14, &arrival))
		abort();
	show(&arrival.packet);
	printf("%u ", arrival.queue_pair);
	for (u32 i = 0; i < roce_head_bytes(given.opcode); i++)
		printf("%u ", head[i]);
	for (u32 i = 0; i < ROCE_ICRC_BYTES; i++)
		printf("%u ", icrc[i]);
}

/* Ultra Ethernet's packets travel as the bytes of their headers. */
static void show_uet(const struct roce_packet *packet)
{
	u8 head[UET_HEADER_BYTES];

	uet_frame(&uet, &uet_address, packet, head);
	for (u32 i = 0; i < uet_head_bytes(packet->opcode); i++)
		printf("%u ", head[i]);
}

static void take_uet(s64 now)
{
	u8 head[UET_HEADER_BYTES] = {}, *ip = head + 14;
	s64 trimmed = number();
	struct roce_arrival arrival;
	struct roce_packet reply;

	bytes(head, number());
	if (trimmed)
		uet_trim(ip, trimmed == UET_TRIMMED_ON_LAST_HOP);
	if (!uet_parse(ip, &arrival))
		return;
	if (!roce_is_data(arrival.packet.opcode))
		roce_sender_on_feedback(&sender, now, &arrival.packet);
	else if (uet_receiver_on_data(&receiver, &arrival, &reply))
		show_uet(&reply);
}

static void at_a_time(const char *command, s64 now)
{
	struct roce_departure departure;
	struct roce_packet in, out;

	if (!strcmp(command, "post")) {
		roce_sender_post(&sender, now, number());
	} else if (!strcmp(command, "send")) {
		if (roce_sender_send(&sender, now, number(), &departure))
			show(&departure.packet);
	} else if (!strcmp(command, "send_uet")) {
		if (roce_sender_send(&sender, now, number(), &departure))
			show_uet(&departure.packet);
	} else if (!strcmp(command, "take_uet")) {
		take_uet(now);
	} else if (!strcmp(command, "path")) {
		printf("%u", uet_balancer_next(&balancer, settings.balance, now));
	} else if (!strcmp(command, "clear")) {
		uet_balancer_on_clear(&balancer, number());
	} else if (!strcmp(command, "freeze")) {
		uet_balancer_on_timeout(&balancer, now);
	} else if (!strcmp(command, "feedback")) {
		in = packet();
		printf("%lld", roce_sender_on_feedback(&sender, now, &in));
	} else if (!strcmp(command, "data")) {
		in = packet();
		if (roce_receiver_on_data(&receiver, &in, &out))
			show(&out);
	} else if (!strcmp(command, "mark")) {
		if (roce_notifier_on_mark(&notifier, &settings.dcqcn, now, number(), &out))
			show(&out);
	} else if (!strcmp(command, "time")) {
		roce_sender_on_time(&sender, now);
		if (roce_notifier_on_time(&notifier, &settings.dcqcn, now, &out))
			show(&out);
	} else if (!strcmp(command, "state")) {
		printf("%lld ", roce_sender_due(&sender, now));
		printf("%lld %d %lld %lld %lld %lld %lld %lld %lld %lld",
		       roce_sender_deadline(&sender),
		       receiver.no_memory ? ROCE_NO_MEMORY : sender.state, sender.control.rate,
		       sender.acknowledged_bytes, receiver.delivered_bytes, receiver.writes,
		       sender.retransmits, sender.timeouts, sender.pacer.held,
		       sender.pacer.recovering);
		printf(" %lld", sender.control.window);
	} else {
		abort();
	}
}

int main(void)
{
	u8 templates[ROCE_OPCODES][ROCE_LONGEST_TEMPLATE];
	char command[16];

	while (scanf("%15s", command) == 1) {
		if (!strcmp(command, "templates")) {
			bytes(templates, sizeof(templates));
			roce_framer_init(&framer, (const void *)templates);
		} else if (!strcmp(command, "uet")) {
			bytes(&uet, sizeof(uet));
			bytes(&uet_address, sizeof(uet_address));
		} else if (!strcmp(command, "frame")) {
			frame();
		} else if (!strcmp(command, "open")) {
			open_pair();
		} else {
			at_a_time(command, number());
		}
		printf("\n");
		fflush(stdout);
	}
	close_pair();
	return 0;
}
