// The application of tests/support/driver_matrix.py, with Mongoose.
const { setTimeout: sleep } = require("node:timers/promises");
const mongoose = require("mongoose");

const model = (name) =>
  mongoose.model(name, new mongoose.Schema({ _id: Number, count: Number }), `node_${name}`);

async function main() {
  await mongoose.connect(process.env.MONGODB_URI, { appName: "node" });
  const [Order, Entry, Stock] = ["orders", "ledger", "stock"].map(model);
  // A stream opens lazily, so it is told to begin before the first write.
  const { operationTime } = await mongoose.connection.db.command({ ping: 1 });
  const changes = Order.watch([], { startAtOperationTime: operationTime });
  const work = {
    write: async (n) => (await Order.create({ _id: n }))._id,
    read: async (n) => (await Order.findById(n))._id,
    transaction: (n) =>
      mongoose.connection.transaction(async (session) => {
        await Entry.create([{ _id: n }, { _id: -n }], { session, ordered: true });
        return n;
      }),
    cursor: async () => {
      let count = 0;
      for await (const _ of Stock.find().cursor({ batchSize: 5 })) count++;
      return count;
    },
    update_many: async () => (await Stock.updateMany({}, { $inc: { count: 1 } })).modifiedCount,
    stream: async () => (await changes.next()).documentKey._id,
  };
  for (let n = 1; ; n++) {
    for (const [kind, run] of Object.entries(work)) {
      const outcome = await run(n).then(
        (value) => `ok ${value}`,
        (error) => `error ${error.codeName ?? error.name}: ${error.message}`,
      );
      console.log(`${Date.now() / 1000} ${kind} ${n} ${outcome}`);
      await sleep(20);
    }
  }
}

main();
