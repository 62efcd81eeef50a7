<?php
// The application of tests/support/driver_matrix.py, with the PHP extension.
// The transaction callback and change streams belong to the PHP library, which Debian lacks.
use MongoDB\Driver\{BulkWrite, Manager, Query};

$name = $argv[1];
$uri = getenv("MONGODB_URI");
$manager = new Manager($uri, ["appname" => $name] + json_decode($argv[2] ?? "{}", true));
$prefix = explode("?", explode("/", $uri, 4)[3])[0] . ".$name";

$work = [
    "write" => function ($n) use ($manager, $prefix) {
        $bulk = new BulkWrite();
        $bulk->insert(["_id" => $n]);
        $manager->executeBulkWrite("{$prefix}_orders", $bulk);
        return $n;
    },
    "read" => fn($n) => $manager->executeQuery("{$prefix}_orders", new Query(["_id" => $n]))->toArray()[0]->_id ?? 0,
    "cursor" => fn() => count($manager->executeQuery("{$prefix}_stock", new Query([], ["batchSize" => 5]))->toArray()),
    "update_many" => function () use ($manager, $prefix) {
        $bulk = new BulkWrite();
        $bulk->update([], ['$inc' => ["count" => 1]], ["multi" => true]);
        return $manager->executeBulkWrite("{$prefix}_stock", $bulk)->getModifiedCount();
    },
];

for ($n = 1; ; $n++) {
    foreach ($work as $kind => $run) {
        try {
            $outcome = "ok " . $run($n);
        } catch (MongoDB\Driver\Exception\Exception $error) {
            $outcome = "error {$error->getCode()}: {$error->getMessage()}";
        }
        printf("%.3f %s %d %s\n", microtime(true), $kind, $n, $outcome);
        usleep(20000);
    }
}
