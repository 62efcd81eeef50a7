// Uses Mongoose as an admin across two databases, and prints what it found.
const mongoose = require("mongoose");

async function main() {
  const connection = await mongoose.createConnection(process.argv[2]).asPromise();
  const schema = () => new mongoose.Schema({ name: { type: String, unique: true } });
  const [left, right] = ["left", "right"].map((name) => connection.useDb(name).model("Thing", schema()));
  await Promise.all([left.init(), right.init()]);
  await connection.transaction(async (session) => {
    await left.create([{ name: "a" }], { session });
    await right.create([{ name: "b" }], { session });
  });
  const found = {
    counts: [await left.countDocuments(), await right.countDocuments()],
    indexes: Object.keys(await right.collection.indexInformation()),
    state: (await connection.db.admin().replSetGetStatus()).myState,
  };
  await Promise.all([left.db.dropDatabase(), right.db.dropDatabase()]);
  console.log(JSON.stringify(found));
  await connection.close();
}

main();
