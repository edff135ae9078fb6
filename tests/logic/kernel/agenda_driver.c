/* Drives an agenda from lines on standard input, and answers each with the item that is first. */
#include <stdio.h>

#include "agenda/agenda.h"

#define ROOM 64

static struct agenda_item items[ROOM];
static agenda_key heap[ROOM];
static struct agenda agenda;

int main(void)
{
	char command[16];
	u64 time;
	u32 id;

	while (scanf("%15s %u %llu", command, &id, &time) == 3) {
		if (!strcmp(command, "empty"))
			agenda = (struct agenda){ .items = items, .heap = heap };
		else if (!strcmp(command, "add"))
			agenda_add(&agenda, id, time);
		else if (!strcmp(command, "remove"))
			agenda_remove(&agenda, id);
		else
			agenda_take(&agenda, id);
		if ((id = agenda_first(&agenda)) != AGENDA_NONE)
			printf("%u %d", id, (int)agenda_after(&agenda, id));
		printf("\n");
		fflush(stdout);
	}
	return 0;
}
