#include "query/language_origin.h"

#include <string.h>

#include "base/memory.h"
#include "query/function_language.h"
#include "query/patterns.h"

/* The name of a package follows one of these in a path. */
static const char *const PACKAGE_DIRECTORIES[] = { "/site-packages/", "/dist-packages/", "/node_modules/",
	                                           "/usr/share/nodejs/", "/usr/lib/nodejs/" };

/* The lists below hold shell patterns. */

static const char *const STANDARD_FILES[] = {
	"*/lib/python3.*/*", "*/lib64/python3.*/*", "*/python3*.zip/*", "<frozen *>", "<shim>", "node:*", NULL
};

static const char *const LAUNCHER_FILES[] = { "*/bin/*", "*/manage.py", "*/[aw]sgi.py", "*/gunicorn*.py", NULL };

/* These matter only for a program that is itself an installed package, to tell it from the others. */
static const char *const FRAMEWORK_PACKAGES[] = {
	/* Python. */
	"aiohttp/*", "anyio/*", "asgiref/*", "asyncpg/*", "attr/*", "billiard/*", "boto*", "bottle.py", "celery/*",
	"cherrypy/*", "cheroot/*", "click/*", "django/*", "eventlet/*", "falcon/*", "fastapi/*", "flask/*", "flask_*",
	"gevent/*", "grpc/*", "gunicorn/*", "h11/*", "httpcore/*", "httpx/*", "hypercorn/*", "jinja2/*", "kombu/*",
	"markupsafe/*", "numpy/*", "opentelemetry/*", "pandas/*", "psycopg*", "pydantic*", "pymongo/*", "pymysql/*",
	"pyramid/*", "redis/*", "requests/*", "rest_framework/*", "sanic/*", "scipy/*", "sentry_sdk/*", "sqlalchemy/*",
	"starlette/*", "torch/*", "tornado/*", "trio/*", "twisted/*", "typer/*", "urllib3/*", "uvicorn/*", "uvloop/*",
	"waitress/*", "werkzeug/*", "yaml/*",
	/* JavaScript. */
	"@fastify/*", "@hapi/*", "@nestjs/*", "@opentelemetry/*", "axios/*", "body-parser/*", "commander/*",
	"connect/*", "express/*", "fastify/*", "finalhandler/*", "find-my-way/*", "ioredis/*", "knex/*", "koa*",
	"lodash*", "mongodb/*", "mongoose/*", "mysql*", "next/*", "pg/*", "pg-*", "pino*", "pm2/*", "raw-body/*",
	"react/*", "react-dom/*", "router/*", "rxjs/*", "sequelize/*", "undici/*", "ws/*", NULL
};

static const char *const JAVA_STANDARD_NAMES[] = { "java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*",
	                                           /* The classes that the JVM generates. */
	                                           "*$$Lambda[$/.]*", "*$Proxy[0-9]*", NULL };

static const char *const JAVA_FRAMEWORK_NAMES[] = {
	/* Servers and frameworks. */
	"akka.*", "com.linecorp.armeria.*", "io.dropwizard.*", "io.grpc.*", "io.helidon.*", "io.javalin.*", "io.ktor.*",
	"io.micronaut.*", "io.netty.*", "io.quarkus.*", "io.smallrye.*", "io.undertow.*", "io.vertx.*", "jakarta.*",
	"org.apache.*", "org.eclipse.*", "org.glassfish.*", "org.jboss.*", "org.springframework.*", "org.wildfly.*",
	"org.xnio.*", "play.api.*", "play.core.*", "reactor.*", "io.reactivex.*", "*$$*CGLIB$$*",
	/* Libraries. Some of Google's other packages are applications. */
	"ch.qos.logback.*", "com.fasterxml.*", "tools.jackson.*", "com.github.benmanes.caffeine.*",
	"com.google.common.*", "com.google.gson.*", "com.google.inject.*", "com.google.protobuf.*", "com.lmax.*",
	"com.mongodb.*", "com.mysql.*", "com.zaxxer.*", "io.lettuce.*", "io.micrometer.*", "io.opentelemetry.*",
	"net.bytebuddy.*", "okhttp3.*", "okio.*", "oracle.jdbc.*", "org.aspectj.*", "org.bouncycastle.*", "org.h2.*",
	"org.hibernate.*", "org.jooq.*", "org.junit.*", "org.mariadb.*", "org.postgresql.*", "org.slf4j.*",
	"org.thymeleaf.*", "redis.clients.*", "com.amazonaws.*", "software.amazon.*",
	/* The libraries of other languages on the JVM. */
	"clojure.*", "groovy.*", "org.codehaus.*", "kotlin.*", "kotlinx.*", "org.jruby.*", "scala.*", NULL
};

/* The part of the path from its innermost package on, or NULL if it is in none. */
static const char *path_in_package(const char *path)
{
	const char *innermost = NULL;
	for (size_t i = 0; i < COUNT_OF(PACKAGE_DIRECTORIES); i++) {
		for (const char *at = path; (at = strstr(at, PACKAGE_DIRECTORIES[i])); at++) {
			const char *package = at + strlen(PACKAGE_DIRECTORIES[i]);
			innermost = innermost && innermost > package ? innermost : package;
		}
	}
	return innermost;
}

bool is_in_installed_package(const char *path)
{
	return path_in_package(path) != NULL;
}

bool is_standard_extension(const char *path)
{
	if (fnmatch("*/lib*/python3.*/lib-dynload/*", path, 0) == 0)
		return true;
	return matches_any(path,
	                   PATTERNS("*/lib/libjava.so", "*/lib/libnio.so", "*/lib/libnet.so", "*/lib/libextnet.so",
	                            "*/lib/libjimage.so", "*/lib/libjli.so", "*/lib/libjsvml.so",
	                            "*/lib/libsimdsort.so", "*/lib/libverify.so", "*/lib/libmanagement*.so",
	                            "*/lib/libinstrument.so", "*j[dv][km]*/lib/libzip.so", "*java*/lib/libzip.so"));
}

static enum language_origin java_origin(const char *name)
{
	if (matches_any(name, JAVA_STANDARD_NAMES))
		return LANGUAGE_CODE_STANDARD;
	if (matches_any(name, JAVA_FRAMEWORK_NAMES))
		return LANGUAGE_CODE_FRAMEWORK;
	return fnmatch("*.main", name, 0) == 0 ? LANGUAGE_CODE_LAUNCHER : LANGUAGE_CODE_OWN;
}

enum language_origin language_origin_of(const struct catalog *catalog, function_id id)
{
	const struct function *function = catalog_function(catalog, id);
	const char *name = catalog_string(catalog, function->details.short_name);
	const char *file = catalog_string(catalog, function->file);
	if (*name == '[' && !*file)
		return LANGUAGE_CODE_STANDARD;
	if (function_language(catalog, id) == LANGUAGE_JAVA)
		return java_origin(name);

	const char *package = path_in_package(file);
	if (package)
		return matches_any(package, FRAMEWORK_PACKAGES) ? LANGUAGE_CODE_FRAMEWORK : LANGUAGE_CODE_INSTALLED;
	/* JavaScript's built-in functions have no file. */
	if (!*file || matches_any(file, STANDARD_FILES))
		return LANGUAGE_CODE_STANDARD;
	/* Code from a string is usually generated by a library, as a dataclass's methods are. */
	if (*file == '<')
		return LANGUAGE_CODE_INSTALLED;
	return strcmp(name, "<module>") == 0 || matches_any(file, LAUNCHER_FILES) ? LANGUAGE_CODE_LAUNCHER
	                                                                          : LANGUAGE_CODE_OWN;
}
