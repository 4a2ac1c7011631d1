// A small Mongoose application. Usage: node bookshop.cjs URL SCENARIO
// It prints what it saw, as JSON.

const mongoose = require("mongoose");

const { Schema } = mongoose;

const Author = mongoose.model(
  "Author",
  new Schema({ name: { type: String, required: true }, email: { type: String, unique: true } }),
);

const Book = mongoose.model(
  "Book",
  new Schema(
    {
      title: String,
      author: { type: Schema.Types.ObjectId, ref: "Author" },
      year: Number,
      stock: { type: Number, default: 0 },
      tags: { type: [String], index: true },
      reviews: [{ stars: Number }],
    },
    { timestamps: true, optimisticConcurrency: true },
  ).index({ author: 1, year: -1 }),
);

const Sale = mongoose.model(
  "Sale",
  new Schema({ title: String, at: { type: Date, default: Date.now, expires: "1d" } }),
);

async function stockShelves() {
  const [austen, eliot] = await Author.create([
    { name: "Austen", email: "austen@example.com" },
    { name: "Eliot", email: "eliot@example.com" },
  ]);
  await Book.insertMany([
    { title: "Emma", author: austen, year: 1815, stock: 1, tags: ["comedy", "village"] },
    { title: "Persuasion", author: austen, year: 1817, stock: 4, tags: ["navy"] },
    { title: "Middlemarch", author: eliot, year: 1871, stock: 2, tags: ["village"] },
  ]);
}

const failureOf = (promise) => promise.then(() => ({}), (error) => error);

const scenarios = {
  async indexes() {
    const names = async (model) => (await model.listIndexes()).map(({ name }) => name).sort();
    return {
      authors: await names(Author),
      books: await names(Book),
      sales: await names(Sale),
      differences: await Promise.all([Author, Book, Sale].map((model) => model.diffIndexes())),
    };
  },

  async duplicates() {
    const email = "austen@example.com";
    const errors = [
      await failureOf(Author.create({ name: "Impostor", email })),
      await failureOf(Author.findOneAndUpdate({ name: "Eliot" }, { email }).exec()),
    ];
    return errors.map(({ code, keyPattern, keyValue }) => ({ code, keyPattern, keyValue }));
  },

  async documents() {
    const emma = await Book.findOne({ title: "Emma" });
    const stale = await Book.findById(emma.id);
    emma.reviews.push({ stars: 5 });
    emma.tags.pull("comedy");
    await emma.save();
    stale.year = 1816;
    const conflict = await failureOf(stale.save());
    const saved = await Book.findById(emma.id);
    const added = await Book.findOneAndUpdate(
      { title: "Romola" },
      { $inc: { stock: 3 } },
      { upsert: true, returnDocument: "after" },
    );
    return {
      conflict: conflict.name,
      saved: [saved.year, saved.tags, saved.reviews[0].stars],
      added: [added.stock, added.createdAt instanceof Date],
      deleted: (await Book.deleteMany({ year: { $lt: 1850 } })).deletedCount,
      left: [await Book.countDocuments(), await Book.estimatedDocumentCount()],
    };
  },

  async populate() {
    const books = await Book.find({ tags: "village" }).sort("-year").populate("author", "name");
    return books.map(({ title, author }) => [title, author.name, author.email ?? null]);
  },

  aggregate() {
    return Book.aggregate()
      .group({ _id: "$author", stock: { $sum: "$stock" }, first: { $min: "$year" } })
      .lookup({ from: "authors", localField: "_id", foreignField: "_id", as: "author" })
      .unwind("author")
      .project({ _id: 0, name: "$author.name", stock: 1, first: 1 })
      .sort("name");
  },

  async transaction() {
    const stock = async () => (await Book.findOne({ title: "Emma" })).stock;
    const outside = [];
    const sell = () =>
      mongoose.connection.transaction(async (session) => {
        await Sale.create([{ title: "Emma" }], { session });
        const book = await Book.findOneAndUpdate(
          { title: "Emma" },
          { $inc: { stock: -1 } },
          { session, returnDocument: "after" },
        );
        outside.push(await stock());
        if (book.stock < 0) throw new Error("sold out");
      });
    await sell();
    const second = await failureOf(sell());
    return {
      outside,
      second: second.message,
      stock: await stock(),
      sales: await Sale.countDocuments(),
    };
  },

  async branches() {
    const schema = new mongoose.Schema(
      {
        name: String,
        about: String,
        area: {},
      },
      { collation: { locale: "en", strength: 1 }, autoIndex: false },
    );
    const Branch = mongoose.model("Branch", schema);
    const Visit = mongoose.model("Visit", new mongoose.Schema({ n: Number }, { capped: { size: 4096, max: 2 } }));
    await Promise.all([Branch.init(), Visit.init()]);
    await Branch.collection.createIndex({ about: "text" }, { collation: { locale: "simple" } });
    await Branch.collection.createIndexes([{ key: { name: 1 }, unique: true }, { key: { area: "2dsphere" } }]);
    const corner = (x) => ({ type: "Polygon", coordinates: [[[x, 0], [x + 2, 0], [x, 2], [x, 0]]] });
    await Branch.create({ name: "Évora", about: "Rare maps", area: corner(0) });
    await Branch.create({ name: "Faro", about: "A map of maps", area: corner(5) });
    for (const n of [1, 2, 3]) await Visit.create({ n });
    const names = async (query) => (await query).map((branch) => branch.name);
    const score = { score: { $meta: "textScore" } };
    const point = { type: "Point", coordinates: [5.5, 0.5] };
    return {
      duplicate: (await failureOf(Branch.create({ name: "EVORA" }))).code,
      text: await names(Branch.find({ $text: { $search: "map" } }, score).sort(score)),
      inside: await names(Branch.find({ area: { $geoIntersects: { $geometry: point } } })),
      nearest: await names(Branch.aggregate().near({ near: point, distanceField: "far" })),
      visits: (await Visit.find()).map((visit) => visit.n),
    };
  },

  async changes() {
    const stream = Author.watch([], { fullDocument: "updateLookup" });
    // The stream has its place in the history once it has a token.
    await new Promise((resolve, reject) => {
      stream.on("error", reject).on("change", () => {});
      stream.once("resumeTokenChanged", resolve);
    });
    const changeFrom = async (write) => {
      const next = new Promise((resolve) => stream.once("change", resolve));
      await write();
      const { operationType, fullDocument, updateDescription } = await next;
      return [operationType, fullDocument?.name, updateDescription?.updatedFields];
    };
    const seen = [
      await changeFrom(() => Author.create({ name: "Bell", email: "bell@example.com" })),
      await changeFrom(() => Author.updateOne({ name: "Bell" }, { name: "Brontë" })),
      await changeFrom(() => Author.deleteOne({ name: "Brontë" })),
    ];
    await stream.close();
    return seen;
  },
};

async function main(url, scenario) {
  await mongoose.connect(url);
  try {
    await Promise.all([Author, Book, Sale].map((model) => model.init()));
    await stockShelves();
    console.log(JSON.stringify(await scenarios[scenario]()));
  } finally {
    await mongoose.disconnect();
  }
}

main(...process.argv.slice(2));
