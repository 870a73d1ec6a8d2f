// Preloaded into redis-server, this does for it what skew.go does for a Go program, in whole seconds.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static volatile int64_t *skew;

__attribute__((constructor)) static void map_skew(void) {
	skew = mmap(NULL, sizeof *skew, PROT_READ, MAP_SHARED, open("clock", O_RDONLY), 0);
	if (skew == MAP_FAILED) {
		abort();
	}
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
	struct timespec real;
	clock_gettime(CLOCK_REALTIME, &real);
	now->tv_sec = real.tv_sec + (skew ? *skew / 1000000000 : 0);
	now->tv_usec = real.tv_nsec / 1000;
	return 0;
}

time_t time(time_t *result) {
	struct timeval now;
	gettimeofday(&now, NULL);
	if (result) {
		*result = now.tv_sec;
	}
	return now.tv_sec;
}
