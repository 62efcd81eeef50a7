/* The application of tests/support/driver_matrix.py, with a pooled client of the C driver. */
#include <mongoc/mongoc.h>
#include <stdio.h>
#include <unistd.h>

#define FAILED -1

static mongoc_client_t *client;
static mongoc_collection_t *orders, *ledger, *stock;
static mongoc_change_stream_t *changes;
static bson_t empty = BSON_INITIALIZER;
static bson_error_t error;

static int number_at(const bson_t *document, const char *path) {
  bson_iter_t top, found;
  bool exists = bson_iter_init(&top, document) && bson_iter_find_descendant(&top, path, &found);
  return exists ? (int)bson_iter_as_int64(&found) : 0;
}

static bool insert(mongoc_collection_t *collection, int id, const bson_t *options, bson_t *reply, bson_error_t *why) {
  bson_t *document = BCON_NEW("_id", BCON_INT32(id));
  bool done = mongoc_collection_insert_one(collection, document, options, reply, why);
  bson_destroy(document);
  return done;
}

static int count(mongoc_collection_t *collection, const bson_t *filter) {
  bson_t *options = BCON_NEW("batchSize", BCON_INT32(5));
  mongoc_cursor_t *cursor = mongoc_collection_find_with_opts(collection, filter, options, NULL);
  const bson_t *document;
  int found = 0;
  while (mongoc_cursor_next(cursor, &document)) found++;
  if (mongoc_cursor_error(cursor, &error)) found = FAILED;
  mongoc_cursor_destroy(cursor);
  bson_destroy(options);
  return found;
}

static int write_one(int n) { return insert(orders, n, NULL, NULL, &error) ? n : FAILED; }

static int read_one(int n) {
  bson_t *filter = BCON_NEW("_id", BCON_INT32(n));
  int found = count(orders, filter);
  bson_destroy(filter);
  return found == 1 ? n : found;
}

/* The driver retries by the error labels in the reply that this hands back. */
static bool book(mongoc_client_session_t *session, void *n, bson_t **reply, bson_error_t *why) {
  bson_t options = BSON_INITIALIZER, answer;
  bool done = mongoc_client_session_append(session, &options, why);
  for (int sign = 1; done && sign >= -1; sign -= 2) {
    done = insert(ledger, sign * *(int *)n, &options, &answer, why);
    if (!done) *reply = bson_copy(&answer);
    bson_destroy(&answer);
  }
  bson_destroy(&options);
  return done;
}

static int transaction(int n) {
  mongoc_client_session_t *session = mongoc_client_start_session(client, NULL, &error);
  if (!session) return FAILED;
  bool done = mongoc_client_session_with_transaction(session, book, NULL, &n, NULL, &error);
  mongoc_client_session_destroy(session);
  return done ? n : FAILED;
}

static int read_all(int n) { return count(stock, &empty); }

static int update_many(int n) {
  bson_t *change = BCON_NEW("$inc", "{", "count", BCON_INT32(1), "}"), reply;
  bool done = mongoc_collection_update_many(stock, &empty, change, NULL, &reply, &error);
  int modified = number_at(&reply, "modifiedCount");
  bson_destroy(&reply);
  bson_destroy(change);
  return done ? modified : FAILED;
}

static int next_change(int n) {
  const bson_t *event;
  while (!mongoc_change_stream_next(changes, &event))
    if (mongoc_change_stream_error_document(changes, &error, NULL)) return FAILED;
  return number_at(event, "documentKey._id");
}

static void report(const char *kind, int n, int (*work)(int)) {
  int value = work(n);
  struct timeval now;
  bson_gettimeofday(&now);
  printf("%.3f %s %d ", now.tv_sec + now.tv_usec / 1e6, kind, n);
  if (value == FAILED) printf("error %u: %s\n", error.code, error.message);
  else printf("ok %d\n", value);
  fflush(stdout);
  usleep(20000);
}

/* By default some of the driver's log goes to stdout, among the reports. */
static void log_aside(mongoc_log_level_t level, const char *domain, const char *message, void *unused) {
  if (level < MONGOC_LOG_LEVEL_WARNING) fprintf(stderr, "%s: %s\n", domain, message);
}

int main(void) {
  mongoc_init();
  mongoc_log_set_handler(log_aside, NULL);
  mongoc_uri_t *uri = mongoc_uri_new_with_error(getenv("MONGODB_URI"), &error);
  if (!uri) return fprintf(stderr, "%s\n", error.message), 1;
  mongoc_client_pool_t *pool = mongoc_client_pool_new(uri);
  mongoc_client_pool_set_error_api(pool, MONGOC_ERROR_API_VERSION_2);
  mongoc_client_pool_set_appname(pool, "c");
  client = mongoc_client_pool_pop(pool);
  const char *database = mongoc_uri_get_database(uri);
  orders = mongoc_client_get_collection(client, database, "c_orders");
  ledger = mongoc_client_get_collection(client, database, "c_ledger");
  stock = mongoc_client_get_collection(client, database, "c_stock");
  changes = mongoc_collection_watch(orders, &empty, NULL);
  for (int n = 1;; n++) {
    report("write", n, write_one);
    report("read", n, read_one);
    report("transaction", n, transaction);
    report("cursor", n, read_all);
    report("update_many", n, update_many);
    report("stream", n, next_change);
  }
}
