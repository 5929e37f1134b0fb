// Usage: node shop.js PORT
// An Express application: /orders builds, sorts and filters objects, and answers with JSON.
import express from "express";

function loadOrders() {
  return Array.from({ length: 40 }, (_, index) => ({ name: `item ${index}`, total: (index * 37) % 101 }));
}

async function listOrders(request, response) {
  const orders = (await Promise.resolve().then(loadOrders))
    .map((order) => ({ ...order, name: order.name.replace(/\d+/, (number) => number.padStart(4, "0")) }))
    .sort((left, right) => right.total - left.total);
  response.json({ path: request.path, orders });
}

express()
  .get("/orders", listOrders)
  .listen(Number(process.argv[2]), "127.0.0.1", () => console.log("ready"));
