// SPDX-License-Identifier: GPL-2.0-only
/* Making, reading and freeing snapshots. */
#include "snapshot.h"

struct snapshot *snapshot_new(size_t room)
{
	struct snapshot *snapshot = kvmalloc(sizeof(*snapshot) + room, GFP_KERNEL);

	if (snapshot)
		*snapshot = (struct snapshot){ .room = room };
	return snapshot;
}

ssize_t snapshot_read(struct file *file, char __user *to, size_t size, loff_t *at)
{
	struct snapshot *snapshot = file->private_data;

	if (!snapshot)
		return 0;
	return simple_read_from_buffer(to, size, at, snapshot->data, snapshot->size);
}

int snapshot_release(struct inode *inode, struct file *file)
{
	kvfree(file->private_data);
	return 0;
}
