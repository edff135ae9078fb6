// SPDX-License-Identifier: GPL-2.0-only
/* /proc/fabric/nic, through which one process owns the NIC. nic/abi.h describes its use. */
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "nic/nic.h"

struct nic *nic;
static atomic_t owned;
static DEFINE_MUTEX(one_call_at_a_time);

static int nic_open(struct inode *inode, struct file *file)
{
	if (atomic_xchg(&owned, 1))
		return -EBUSY;
	if (try_module_get(THIS_MODULE))
		return 0;
	atomic_set(&owned, 0);
	return -ENODEV;
}

static void free_nic(struct nic *old)
{
	if (old->trailers)
		put_page(old->trailers);
	vfree(old->shared);
	kvfree(old->pairs);
	kfree(old);
}

static void replace_nic(struct nic *new)
{
	spin_lock_bh(&fabric_lock);
	smp_store_release(&nic, new);
	spin_unlock_bh(&fabric_lock);
}

static int set_up(const struct nic_setup *request)
{
	struct nic *new;

	if (nic)
		return -EEXIST;
	if (request->queue_pairs < 1 || request->queue_pairs > NIC_MOST_QUEUE_PAIRS)
		return -EINVAL;
	new = kzalloc(sizeof(*new), GFP_KERNEL);
	if (!new)
		return -ENOMEM;
	new->pair_count = request->queue_pairs;
	new->origin = request->origin;
	new->pairs = kvcalloc(new->pair_count, sizeof(*new->pairs), GFP_KERNEL);
	new->shared = vmalloc_user(struct_size(new->shared, statuses, new->pair_count));
	if (!new->pairs || !new->shared) {
		free_nic(new);
		return -ENOMEM;
	}
	roce_framer_init(&new->framer, request->templates);
	new->uet = request->uet;
	replace_nic(new);
	return 0;
}

/* Returns whether the owner has something to read. */
static bool ring_doorbell(void)
{
	bool news;

	spin_lock_bh(&fabric_lock);
	if (nic)
		nic_take_requests(ktime_get_ns());
	news = nic && nic_has_news();
	spin_unlock_bh(&fabric_lock);
	return news;
}

static long nic_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	union {
		struct nic_setup setup;
		struct nic_create create;
		struct nic_route route;
	} request;
	int err;

	if (command == NIC_DOORBELL) {
		ring_doorbell();
		return 0;
	}
	if (command != NIC_SETUP && command != NIC_CREATE && command != NIC_ROUTE)
		return -ENOTTY;
	if (copy_from_user(&request, (void __user *)argument, _IOC_SIZE(command)))
		return -EFAULT;
	mutex_lock(&one_call_at_a_time);
	if (command == NIC_SETUP)
		err = set_up(&request.setup);
	else if (!nic)
		err = -EINVAL;
	else
		err = command == NIC_CREATE ? nic_create(&request.create) :
					      nic_route(&request.route);
	mutex_unlock(&one_call_at_a_time);
	return err;
}

static int nic_mmap(struct file *file, struct vm_area_struct *area)
{
	struct nic *own = smp_load_acquire(&nic); /* once set, it lasts as long as the file */

	return own ? remap_vmalloc_range(area, own->shared, area->vm_pgoff) : -EINVAL;
}

static __poll_t nic_poll(struct file *file, poll_table *table)
{
	poll_wait(file, &nic_owner, table);
	return ring_doorbell() ? EPOLLIN : 0;
}

/* This also runs when the owner dies. Frames that are in flight hold nothing of their queue pair.
 */
static int nic_release(struct inode *inode, struct file *file)
{
	struct nic *old = nic;
	s64 index;

	for (index = 0; old && index < old->pair_count; index++)
		if (old->pairs[index])
			nic_destroy(old->pairs[index]);
	replace_nic(NULL);
	if (old)
		free_nic(old);
	atomic_set(&owned, 0);
	module_put(THIS_MODULE);
	return 0;
}

static const struct proc_ops file_ops = {
	.proc_open = nic_open,
	.proc_ioctl = nic_ioctl,
	.proc_mmap = nic_mmap,
	.proc_poll = nic_poll,
	.proc_lseek = noop_llseek,
	.proc_release = nic_release,
};

bool nic_file_init(struct proc_dir_entry *directory)
{
	struct proc_dir_entry *file = proc_create("nic", 0600, directory, &file_ops);

	if (file) /* Python maps no more of a file than its size */
		proc_set_size(file, struct_size(nic->shared, statuses, NIC_MOST_QUEUE_PAIRS));
	return file;
}
