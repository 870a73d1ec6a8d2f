// BullMQ's side of the task scenarios. The arguments are a mode, Redis's address
// and a load, as in queues.go. The last line printed is the figures.
const { Queue, Worker } = require("bullmq");

const [mode, address, loadText] = process.argv.slice(1);
const load = JSON.parse(loadText);
const [host, port] = address.split(":");
const connection = { host, port: Number(port) };
const queue = new Queue("bench", { connection });

const id = (i) => `t${i}`.padEnd(load.IDBytes, "-");
const payload = "x".repeat(load.PayloadBytes - 2); // JSON adds the quotes
const job = (i, opts) => ({ name: "t", data: payload, opts: { jobId: id(i), ...opts } });
const now = () => performance.timeOrigin + performance.now();
const hour = 3600 * 1000;

async function addAll(optsOf) {
  for (let first = 0; first < load.Tasks; first += 1000) {
    const length = Math.min(1000, load.Tasks - first);
    await queue.addBulk(Array.from({ length }, (_, i) => job(first + i, optsOf(first + i))));
  }
}

// workAll resolves when every task has started.
function workAll(started) {
  let left = load.Tasks;
  return new Promise((resolve) => {
    const handle = async (task) => {
      started(task);
      if (--left === 0) resolve();
    };
    new Worker("bench", handle, { connection, concurrency: load.Concurrency, removeOnComplete: { count: 0 } });
  });
}

async function rate(work) {
  const began = now();
  await work();
  return { rate: (load.Tasks * 1000) / (now() - began) };
}

// callAll makes a call for each task, from as many callers as the load has.
function callAll(call) {
  let next = 0;
  const caller = async () => {
    while (next < load.Tasks) await call(next++);
  };
  return rate(() => Promise.all(Array.from({ length: load.Concurrency }, caller)));
}

// upsertAll gives each task its nth schedule, as repeatOf in schedules.go does.
function upsertAll(nth, opts) {
  return callAll((i) => {
    const n = i + nth * 7919;
    const days = ["*", "1-5", "1,3,5", "0,6"][Math.floor(n / 1440) % 4];
    const repeat = { pattern: `${n % 60} ${Math.floor(n / 60) % 24} * * ${days}`, tz: load.Zones[n % load.Zones.length] };
    return queue.upsertJobScheduler(id(i), { ...repeat, ...opts }, { name: "t", data: payload });
  });
}

const modes = {
  schedule: () =>
    callAll((i) => {
      const { name, data, opts } = job(i, { delay: hour });
      return queue.add(name, data, opts);
    }),

  createSchedules: () => upsertAll(0),

  async useSchedules() {
    const create = await upsertAll(0);
    const edit = await upsertAll(1);
    await upsertAll(1, { immediately: true });
    const run = await rate(() => workAll(() => {}));
    return { create: create.rate, edit: edit.rate, run: run.rate };
  },

  bulk: () => rate(() => addAll(() => ({ delay: hour }))),

  async drain() {
    await addAll(() => ({}));
    return rate(() => workAll(() => {}));
  },

  async lateness() {
    const began = Date.now();
    const late = [];
    let next = 0;
    setInterval(() => {
      for (; began + next <= Date.now(); next++) {
        const { name, data, opts } = job(next, { timestamp: began + next, delay: next < load.Tasks ? 1000 : hour });
        queue.add(name, data, opts);
      }
    }, 1);
    await workAll((task) => late.push((now() - (began + 1000 + parseInt(task.id.slice(1)))) * 1e6));
    late.sort((a, b) => a - b);
    const at = (p) => late[Math.ceil(p * late.length) - 1];
    return { p50: at(0.5), p99: at(0.99), early: late.filter((ns) => ns < 0).length };
  },

  // hang is a worker with the default settings, whose tasks never end.
  async hang() {
    await addAll(() => ({}));
    new Worker("bench", () => new Promise(() => console.log("started")), { connection });
    await new Promise((resolve) => process.stdin.on("end", resolve).resume());
    return {};
  },
};

queue
  .waitUntilReady()
  .then(modes[mode])
  .then((figures) => process.stdout.write(JSON.stringify(figures) + "\n", () => process.exit(0)));
