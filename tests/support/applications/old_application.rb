# An application on Debian's Ruby driver. It writes once, says how that went, and stays until its input ends.
require "mongo"
require "uri"

# The driver reads a connection string with a method that Ruby 3 has removed.
def URI.decode(text) = URI::DEFAULT_PARSER.unescape(text)

Mongo::Logger.logger = Logger.new($stderr, level: Logger::WARN)
$stdout.sync = true
begin
  client = Mongo::Client.new(ENV.fetch("MONGODB_URI"), app_name: "reports")
  client[:ruby].insert_one({})
  puts "wrote"
rescue StandardError => error
  puts "#{error.class}: #{error.message.tr("\n", " ")}"
end
$stdin.read
