// The forms in which libraries and servers that the tests do not install quote the values of a query.
import { expect, it } from "vitest";
import { maskLiterals } from "../../../src/lib/mask-query-values.js";
import { errorLine, statusLine } from "../../../src/lib/error-text.js";
import { mask } from "../../../src/lib/masking.js";

it.each([
  ["TypeORM", 'Could not find any entity of type "User" matching: %', '{\n    "email": "kim@example.com"\n}'],
  ["MikroORM", "User not found ({ % })", "email: 'kim@example.com'"],
  [
    "Prisma",
    'Invalid `prisma.user.create()` invocation:\n\n{\n  data: {\n    age: "%",\n         ~~~\n    tags: [\n      "%"\n    ]\n  }\n}\n\nArgument `age`: Invalid value provided.',
    'kim \\"K\\"\\nlee',
  ],
  ["Prisma's raw query", 'Code: `22P02`. Message: `invalid input syntax for type integer: "%"`', "kim\nlee"],
  ["Knex on MySQL", "update `users` set `name` = '%' - Unknown column 'name' in 'field list'", "kim\\'s - cat"],
  ["Knex on SQLite", "select * from `users` where `name` = '%' - SQLITE_ERROR: no such table", "kim''s"],
  ["MySQL's duplicate", "Duplicate entry '%' for key 'users.email'", "kim's"],
  ["MySQL's wrong type", "Incorrect integer value: '%' for column 'age' at row 1", "kim"],
  ["MongoDB", "E11000 duplicate key error collection: shop.users index: email_1 dup key: { % }", 'email: "kim"'],
  ["a foreign key", 'DETAIL:  Key (owner)=(%) is not present in table "users".', "kim"],
  ["an index on an expression", "Key (lower(email::text))=(%) already exists.", "kim"],
  ["an enum", 'invalid input value for enum mood: "%"', "kim"],
])("the values are taken out of the error of %s", (_, form, value) => {
  const masked = form.replaceAll("%", "***");
  expect(mask(form.replaceAll("%", value))).toBe(masked);
  expect(mask(masked)).toBe(masked);

  const line = errorLine(new Error(form.replaceAll("%", value), { cause: new Error('no role "app"') }));
  expect(statusLine(line)).toBe(line);
  expect(line).toContain('(Error: no role "app")');
});

it.each([
  "Failed query: select 1\nparams: ",
  "Bad request\nparams: page=2",
  'update "users" set "password" = $1 where "id" = $2 - deadlock detected',
  "could not update \"users\": the column 'name' isn't there",
  'relation "customers" does not exist',
])("%j stays as it is", (text) => expect(mask(text)).toBe(text));

it.each([
  "Failed query: \nparams: ",
  "\n    at a (b:1:1)",
  "query: \n  params: [",
  "Key (",
  "Key (a)=(",
  "Failing row contains (",
  'invalid input syntax for type a: "',
  'update "a" ',
  'update "a" \'',
  "''",
  'Invalid `a` invocation\n a: "',
  "\n ",
  " ",
])("megabytes of %j are masked in linear time", (piece) => {
  const text = 'Invalid `a` invocation Failed query: update "a" \'\nparams: ' + piece.repeat(4_000_000 / piece.length);
  const startedAt = performance.now();
  mask(text);
  mask(text.replace("\nparams: ", ""));
  expect(performance.now() - startedAt).toBeLessThan(20_000);
});

it("a literal that ends in a backslash does not expose the next one", () => {
  expect(maskLiterals(String.raw`insert into t values ('C:\', 'kim@example.com')`)).toBe(
    "insert into t values ('***')",
  );
});
