// Threads that share one kernel at a time. Work is cut into parts that any thread may take, so
// nobody waits for a thread that is asleep, or that a busy machine has set aside.

#include <pthread.h>
#include <sched.h>
#include <time.h>

typedef long long int64;
typedef void Kernel(const void* arguments, unsigned start, unsigned stop);

constexpr int PARTS_A_THREAD = 8;
constexpr double PATIENCE = 300e-6;  // seconds; the next kernel of a plan comes sooner than this

struct Team {
  const int64 threads;  // the caller among them
  pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER, bed = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t alarm = PTHREAD_COND_INITIALIZER;

  // These describe the job. They stand still while any part of it is unfinished.
  Kernel* kernel;
  const void* arguments;
  int64 count, parts;

  alignas(64) int untaken = 0;
  int unfinished = 0, sleepers = 0;
};

static int read(const int& counter) { return __atomic_load_n(&counter, __ATOMIC_SEQ_CST); }
static void add(int& counter, int step) { __atomic_fetch_add(&counter, step, __ATOMIC_SEQ_CST); }

static double now() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void take_parts(Team& team) {
  while (int left = read(team.untaken)) {
    if (!__sync_bool_compare_and_swap(&team.untaken, left, left - 1)) continue;
    const int64 part = team.parts - left;
    team.kernel(team.arguments, team.count * part / team.parts,
                team.count * (part + 1) / team.parts);
    add(team.unfinished, -1);
  }
}

// Runs `kernel` on the items from 0 to `count`, in no more parts than the work is `worth`.
static void share(Team& team, Kernel* kernel, const void* arguments, int64 count, int64 worth) {
  int64 parts = PARTS_A_THREAD * team.threads;
  if (parts > count) parts = count;
  if (parts > worth) parts = worth;
  if (parts < 2 || team.threads == 1 || pthread_mutex_trylock(&team.in_use))
    return kernel(arguments, 0, count);
  if (parts > team.threads) parts -= parts % team.threads;
  team.kernel = kernel, team.arguments = arguments, team.count = count, team.parts = parts;
  add(team.unfinished, parts);
  add(team.untaken, parts);
  if (read(team.sleepers)) {
    pthread_mutex_lock(&team.bed);
    pthread_cond_broadcast(&team.alarm);
    pthread_mutex_unlock(&team.bed);
  }
  take_parts(team);
  for (const double since = now(); read(team.unfinished);)
    if (now() - since > PATIENCE) sched_yield();
  pthread_mutex_unlock(&team.in_use);
}

template <class Work> static void share(Team& team, int64 count, int64 worth, Work work) {
  Kernel* kernel = [](const void* work, unsigned start, unsigned stop) {
    (*(const Work*)work)(start, stop);
  };
  share(team, kernel, &work, count, worth);
}

static void* serve(void* given) {
  for (Team& team = *(Team*)given;; take_parts(team)) {
    for (const double since = now(); !read(team.untaken) && now() - since < PATIENCE;)
      sched_yield();
    if (read(team.untaken)) continue;
    pthread_mutex_lock(&team.bed);
    add(team.sleepers, 1);
    if (!read(team.untaken)) pthread_cond_wait(&team.alarm, &team.bed);
    add(team.sleepers, -1);
    pthread_mutex_unlock(&team.bed);
  }
}

// It lasts as long as the process. If a thread can't be started, the others do its share.
extern "C" Team* new_team(int64 threads) {
  Team* team = new Team{threads};
  for (pthread_t thread; --threads > 0;) pthread_create(&thread, nullptr, serve, team);
  return team;
}

extern "C" void launch(Team& team, Kernel* kernel, const void* words, int64 blocks, int64 worth) {
  share(team, kernel, words, blocks, worth);
}
