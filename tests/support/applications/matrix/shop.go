// The application of tests/support/driver_matrix.py, with the Go driver.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/bson"
	"go.mongodb.org/mongo-driver/mongo"
	"go.mongodb.org/mongo-driver/mongo/options"
	"go.mongodb.org/mongo-driver/x/mongo/driver/connstring"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func report(kind string, n int, work func() any) {
	var outcome string
	defer func() {
		if err := recover(); err != nil {
			outcome = fmt.Sprintf("error %q", err)
		}
		fmt.Printf("%.3f %s %d %s\n", float64(time.Now().UnixMilli())/1000, kind, n, outcome)
		time.Sleep(20 * time.Millisecond)
	}()
	outcome = fmt.Sprint("ok ", work())
}

func main() {
	ctx, uri := context.Background(), os.Getenv("MONGODB_URI")
	client := must(mongo.Connect(ctx, options.Client().ApplyURI(uri).SetAppName("go")))
	data := client.Database(must(connstring.Parse(uri)).Database)
	orders, ledger, stock := data.Collection("go_orders"), data.Collection("go_ledger"), data.Collection("go_stock")
	changes := must(orders.Watch(ctx, mongo.Pipeline{}))
	for n := 1; ; n++ {
		report("write", n, func() any { return must(orders.InsertOne(ctx, bson.M{"_id": n})).InsertedID })
		report("read", n, func() any {
			return must(orders.FindOne(ctx, bson.M{"_id": n}).DecodeBytes()).Lookup("_id").Int32()
		})
		report("transaction", n, func() any {
			session := must(client.StartSession())
			defer session.EndSession(ctx)
			return must(session.WithTransaction(ctx, func(inside mongo.SessionContext) (any, error) {
				_, err := ledger.InsertOne(inside, bson.M{"_id": n})
				if err == nil {
					_, err = ledger.InsertOne(inside, bson.M{"_id": -n})
				}
				return n, err
			}))
		})
		report("cursor", n, func() any {
			var rows []bson.M
			err := must(stock.Find(ctx, bson.M{}, options.Find().SetBatchSize(5))).All(ctx, &rows)
			return must(len(rows), err)
		})
		report("update_many", n, func() any {
			return must(stock.UpdateMany(ctx, bson.M{}, bson.M{"$inc": bson.M{"count": 1}})).ModifiedCount
		})
		report("stream", n, func() any {
			if !changes.Next(ctx) {
				panic(changes.Err())
			}
			return changes.Current.Lookup("documentKey", "_id").Int32()
		})
	}
}
