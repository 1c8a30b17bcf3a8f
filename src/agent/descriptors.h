// What each of the program's descriptors leads to, remembered so that the kernel is seldom asked.
#pragma once
#include "agent/agent.h"

enum { MOST_DESCRIPTORS = 16384 }; // A higher one is never remembered.

enum channel {
	CHANNEL_UNKNOWN,
	CHANNEL_FILE,
	CHANNEL_PIPE,
	CHANNEL_BACK_END,
	CHANNEL_CLIENT,
	CHANNEL_OWED, // A client that has sent something since it was last written to.
};

extern _Atomic uint8_t descriptor_channels[MOST_DESCRIPTORS] __attribute__((visibility("hidden")));

static inline enum channel descriptors_recall(int fd)
{
	return (size_t)fd < MOST_DESCRIPTORS ? descriptor_channels[fd] : CHANNEL_UNKNOWN;
}

static inline enum channel descriptors_remember(int fd, enum channel channel)
{
	if ((size_t)fd < MOST_DESCRIPTORS)
		atomic_store_explicit(&descriptor_channels[fd], channel, memory_order_relaxed);
	return channel;
}

enum channel descriptors_ask_kernel(int fd);

static inline enum channel descriptors_find(int fd)
{
	return descriptors_recall(fd) ?: descriptors_remember(fd, descriptors_ask_kernel(fd));
}

void descriptors_note_accept(int listener, int fd);
void descriptors_note_close(int fd);
void descriptors_forget(void); // They may have been closed unseen.
