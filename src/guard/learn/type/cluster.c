#include "guard/learn/type/cluster.h"

// Linkage takes cubic time, so it is run on leaders, each standing for the sets very like it.
enum { MOST_LEADERS = 400 };
#define FOLLOWER_DISTANCE 0.15

void sketch_add(struct sketch *sketch, uint32_t member)
{
	uint64_t hash = hash_mix(hash_mix(1, member), 0);
	uint16_t *bin = &sketch->bins[hash % SKETCH_BINS], value = (hash >> 48) | 1;
	if (!*bin || value < *bin)
		*bin = value;
}

double sketch_distance(const struct sketch *a, const struct sketch *b)
{
	unsigned used = 0, different = 0;
	for (size_t i = 0; i < SKETCH_BINS; i++) {
		used += (a->bins[i] | b->bins[i]) != 0;
		different += a->bins[i] != b->bins[i];
	}
	return used ? (double)different / used : 0;
}

static u32_vec choose_leaders(const struct sketch *sketches, size_t count, size_t fitted,
			      double cut, uint32_t *leader_of)
{
	u32_vec leaders = { 0 };
	for (size_t i = 0; i < count; i++) {
		double nearest = 2;
		for (size_t j = 0; j < leaders.count && nearest > FOLLOWER_DISTANCE / 2; j++) {
			double distance =
				sketch_distance(&sketches[i], &sketches[leaders.items[j]]);
			if (distance < nearest) {
				nearest = distance;
				leader_of[i] = j;
			}
		}
		// As the places run out, they are kept for sets that lie further off.
		double needed = FOLLOWER_DISTANCE + 0.5 * (double)leaders.count / MOST_LEADERS;
		if (i >= fitted) {
			leader_of[i] = nearest <= cut ? leader_of[i] : NO_CLUSTER;
		} else if (nearest > needed && leaders.count < MOST_LEADERS) {
			leader_of[i] = leaders.count;
			vec_push(&leaders, i);
		}
	}
	return leaders;
}

// Joins the two nearest clusters, each known by its first leader. False if none is near enough.
static bool join_nearest(float *distances, uint32_t *cluster_of, size_t count, double cut)
{
	size_t keep = 0, drop = 0;
	for (size_t i = 0; i < count; i++) {
		for (size_t j = i + 1; j < count && cluster_of[i] == i; j++) {
			if (cluster_of[j] == j && distances[i * count + j] <= cut &&
			    (!drop || distances[i * count + j] < distances[keep * count + drop])) {
				keep = i;
				drop = j;
			}
		}
	}
	for (size_t i = 0; drop && i < count; i++) {
		float furthest = MAX(distances[keep * count + i], distances[drop * count + i]);
		distances[keep * count + i] = distances[i * count + keep] = furthest;
		if (cluster_of[i] == drop)
			cluster_of[i] = keep;
	}
	return drop;
}

uint32_t *cluster_sketches(const struct sketch *sketches, size_t count, size_t fitted, double cut)
{
	uint32_t *clusters = xcalloc(count, sizeof(*clusters));
	AUTO_VEC u32_vec leaders = choose_leaders(sketches, count, fitted, cut, clusters);
	AUTO_FREE float *distances = xcalloc(leaders.count * leaders.count, sizeof(*distances));
	AUTO_FREE uint32_t *cluster_of = xcalloc(leaders.count, sizeof(*cluster_of));
	for (size_t i = 0; i < leaders.count; i++) {
		cluster_of[i] = i;
		for (size_t j = 0; j < leaders.count; j++)
			distances[i * leaders.count + j] = (float)sketch_distance(
				&sketches[leaders.items[i]], &sketches[leaders.items[j]]);
	}
	while (join_nearest(distances, cluster_of, leaders.count, cut))
		continue;
	for (size_t i = 0; i < count; i++)
		if (clusters[i] != NO_CLUSTER)
			clusters[i] = cluster_of[clusters[i]];
	return clusters;
}
