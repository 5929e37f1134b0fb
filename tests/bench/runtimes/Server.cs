// usage: dotnet Server.dll PORT
//
// An ASP.NET server on the loopback interface, for measuring how many stacks are complete and named under load. Each
// request to / sorts some orders, yields to the thread pool, and answers with JSON.
using System.Linq;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.Extensions.Logging;

var builder = WebApplication.CreateBuilder();
builder.Logging.ClearProviders();
var server = builder.Build();
server.MapGet("/", async () =>
{
	var orders = Enumerable.Range(0, 50).Select(id => new Order(id, "item " + id * 7919 % 101));
	var sorted = orders.OrderBy(order => order.Item).ToList();
	await Task.Yield();
	return sorted;
});
server.Lifetime.ApplicationStarted.Register(() => System.Console.WriteLine("ready"));
server.Run("http://127.0.0.1:" + args[0]);

record Order(int Id, string Item);
