// Appends one number after another to a list, so that a write that is lost or applied twice shows.
const { setTimeout: sleep } = require("node:timers/promises");
const { MongoClient } = require("mongodb");

async function main() {
  const client = await new MongoClient(process.env.MONGODB_URI, { appName: "node" }).connect();
  const journals = client.db().collection("journals");
  for (let n = 1; ; n++) {
    const outcome = await journals.updateOne({ _id: process.argv[2] }, { $push: { numbers: n } }, { upsert: true }).then(
      () => `ok ${n}`,
      (error) => `error ${error.codeName ?? error.name}: ${error.message}`,
    );
    console.log(`${Date.now() / 1000} write ${n} ${outcome}`);
    await sleep(20);
  }
}

main();
