#pragma once

// From now on, each child that the process forks takes slots of its own.
void start_following_forks(void);
