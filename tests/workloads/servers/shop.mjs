// Usage: node shop.mjs PORT
// An HTTP server whose /login hashes a password synchronously, which stalls every other request.
import { pbkdf2Sync } from "node:crypto";
import { createServer } from "node:http";

const server = createServer(function handleRequest(request, response) {
  const [path, query] = request.url.split("?");
  if (path === "/login") {
    pbkdf2Sync(query, "salt", 100000, 32, "sha256");
  }
  response.end("ok\n");
});
// The client's connections are idle while the recorder attaches, however long that takes.
server.keepAliveTimeout = 0;
server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log("ready"));
