// SPDX-License-Identifier: GPL-2.0-only
/*
 * One heap of events behind one timer, for all ports, wires and queue pairs.
 *
 * Events of one moment fire in the order in which they were set. The heap and its index are
 * compact arrays, so that sifting touches none of the events' owners.
 */
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/prefetch.h>
#include <linux/version.h>

#include "fabric.h"

#define FIRST_ROOM 256
#define ID_BITS	   24

/* The time, then the order of setting, then the id: one number, which compares without a branch */
struct entry {
	unsigned __int128 key;
};

struct owner {
	struct fabric_event *event;
	struct fabric_hints hints;
};

static struct entry *heap;
static struct owner *owners; /* by id */
static u32 *places;	     /* by id: its index in the heap, or for a free id the next free one */
static u32 count, room, first_free;
static u64 order;
static DEFINE_MUTEX(growing);

static struct hrtimer timer;
static u64 armed_for = FABRIC_NEVER;
static bool running;
static void run(struct tasklet_struct *unused);
static DECLARE_TASKLET(runner, run);

static u64 time_of(struct entry entry)
{
	return entry.key >> 64;
}

static u32 id_of(struct entry entry)
{
	return entry.key & (BIT(ID_BITS) - 1);
}

static void put(u32 place, struct entry entry)
{
	heap[place] = entry;
	places[id_of(entry)] = place;
}

static void sift_up(u32 place, struct entry entry)
{
	for (; place && entry.key < heap[(place - 1) / 2].key; place = (place - 1) / 2)
		put(place, heap[(place - 1) / 2]);
	put(place, entry);
}

/* The last entry nearly always belongs at the bottom, so the hole goes all the way down first. */
static void remove_at(u32 place)
{
	u32 child;

	if (place == --count)
		return;
	for (; (child = 2 * place + 1) < count; place = child) {
		child += (child + 1 < count) & (heap[child + 1].key < heap[child].key);
		put(place, heap[child]);
	}
	sift_up(place, heap[count]);
}

void __fabric_event_by(struct fabric_event *event, u64 time)
{
	u32 place = event->time == FABRIC_NEVER ? count++ : places[event->id];

	event->time = time;
	sift_up(place,
		(struct entry){ (unsigned __int128)time << 64 | order++ << ID_BITS | event->id });
	if (!running && time < armed_for)
		tasklet_schedule(&runner);
}

struct fabric_hints *fabric_hints_of(const struct fabric_event *event)
{
	return &owners[event->id].hints;
}

static void fetch(const void *start, size_t size)
{
	size_t at;

	for (at = 0; at < size; at += 64)
#ifdef CONFIG_UML /* whose prefetch() is compiled to nothing */
		asm volatile("prefetcht0 (%0)" : : "r"(start + at));
#else
		prefetch(start + at);
#endif
}

/* A large fabric does not fit in the cache, and most of an event's time goes on waiting for it. */
static void fetch_for(const struct owner *owner)
{
	fetch(owner->event, 3 * 64);
	if (!owner->hints.skb)
		return;
	fetch(owner->hints.skb, sizeof(struct sk_buff));
	fetch(owner->hints.head, 64);
	fetch(owner->hints.shared_info, 64);
	fetch(owner->hints.dev, 5 * 64);
}

/* With our patch, User Mode Linux can get to the next event without an interrupt. */
static bool skip(u64 time)
{
#ifdef TIME_TRAVEL_CHARGED
	return time_travel_skip(time);
#else
	return false;
#endif
}

/*
 * Softirqs that were raised with ours may still be waiting behind it, unseen. Skipping would make
 * them late, so it is allowed only after the tasklet has gone to the back, with no other behind it.
 */
static void run(struct tasklet_struct *unused)
{
	static bool went_to_the_back;
	bool is_last = went_to_the_back && !runner.next;
	u64 now;

	spin_lock(&fabric_lock);
	running = true;
	now = ktime_get_ns();
	while (count && (time_of(heap[0]) <= now || (is_last && skip(time_of(heap[0]) - now)))) {
		struct fabric_event *event = owners[id_of(heap[0])].event;

		now = max(now, time_of(heap[0]));
		remove_at(0);
		if (count)
			fetch_for(&owners[id_of(heap[0])]);
		if (count > 2) { /* one of these comes after that */
			fetch(&owners[id_of(heap[1])], sizeof(*owners));
			fetch(&owners[id_of(heap[2])], sizeof(*owners));
		}
		event->time = FABRIC_NEVER;
		event->fire(event, now);
	}
	running = false;
	went_to_the_back = count && !is_last && skip(0);
	if (went_to_the_back) {
		tasklet_schedule(&runner);
	} else if (count && (armed_for <= now || time_of(heap[0]) < armed_for)) {
		armed_for = time_of(heap[0]);
		hrtimer_start(&timer, armed_for, HRTIMER_MODE_ABS);
	} else if (armed_for <= now) {
		armed_for = FABRIC_NEVER;
	}
	spin_unlock(&fabric_lock);
}

static enum hrtimer_restart on_timer(struct hrtimer *unused)
{
	tasklet_schedule(&runner);
	return HRTIMER_NORESTART;
}

static int grow(void)
{
	u32 wanted = room ? 2 * room : FIRST_ROOM, id;
	size_t each = sizeof(*heap) + sizeof(*owners) + sizeof(*places);
	struct entry *block = wanted <= BIT(ID_BITS) ? kvcalloc(wanted, each, GFP_KERNEL) : NULL;
	struct owner *new_owners = (void *)(block + wanted);
	u32 *new_places = (void *)(new_owners + wanted);

	if (!block)
		return -ENOMEM;
	for (id = room; id < wanted; id++)
		new_places[id] = id + 1;
	spin_lock_bh(&fabric_lock);
	if (room) {
		memcpy(block, heap, count * sizeof(*heap));
		memcpy(new_owners, owners, room * sizeof(*owners));
		memcpy(new_places, places, room * sizeof(*places));
	}
	swap(heap, block);
	owners = new_owners;
	places = new_places;
	room = wanted;
	spin_unlock_bh(&fabric_lock);
	kvfree(block);
	return 0;
}

int fabric_event_init(struct fabric_event *event, void (*fire)(struct fabric_event *, u64))
{
	int err;

	mutex_lock(&growing);
	err = READ_ONCE(first_free) == room ? grow() : 0;
	if (!err) {
		spin_lock_bh(&fabric_lock);
		*event = (struct fabric_event){ FABRIC_NEVER, fire, first_free };
		owners[first_free] = (struct owner){ event };
		first_free = places[first_free];
		spin_unlock_bh(&fabric_lock);
	}
	mutex_unlock(&growing);
	return err;
}

void fabric_event_release(struct fabric_event *event)
{
	if (!event->fire)
		return;
	if (event->time != FABRIC_NEVER)
		remove_at(places[event->id]);
	places[event->id] = first_free;
	first_free = event->id;
	*event = (struct fabric_event){}; /* no time is before 0, so it can never be set again */
}

void fabric_events_init(void)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
	hrtimer_setup(&timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#else
	hrtimer_init(&timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	timer.function = on_timer;
#endif
}

/* The heap is empty by now, so the tasklet cannot arm the timer again. */
void fabric_events_exit(void)
{
	hrtimer_cancel(&timer);
	tasklet_kill(&runner);
	kvfree(heap);
}
