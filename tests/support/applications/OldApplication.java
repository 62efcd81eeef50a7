// An application on Debian's Java driver. It writes once, says how that went, and stays until its input ends.
import com.mongodb.MongoClient;
import com.mongodb.MongoClientURI;
import org.bson.Document;

public class OldApplication {
    public static void main(String[] arguments) throws Exception {
        MongoClientURI uri = new MongoClientURI(System.getenv("MONGODB_URI"));
        try (MongoClient client = new MongoClient(uri)) {
            try {
                client.getDatabase(uri.getDatabase()).getCollection("java").insertOne(new Document());
                System.out.println("wrote");
            } catch (RuntimeException error) {
                System.out.println(error.toString().replace('\n', ' '));
            }
            System.in.read();
        }
    }
}
