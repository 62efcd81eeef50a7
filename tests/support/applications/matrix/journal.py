"""Appends one number after another to a list, so that a write that is lost or applied twice shows."""

import itertools
import os
import sys
import time

import pymongo
from pymongo.errors import PyMongoError

journals = pymongo.MongoClient(os.environ["MONGODB_URI"], appname="python").get_default_database().journals
for number in itertools.count(1):
    try:
        journals.update_one({"_id": sys.argv[1]}, {"$push": {"numbers": number}}, upsert=True)
        outcome = f"ok {number}"
    except PyMongoError as error:
        outcome = f"error {type(error).__name__}: {str(error)[:200]}"
    print(time.time(), "write", number, outcome, flush=True)
    time.sleep(0.02)
