// Reads what core/report/pieces.py has packed.

/** A function from a piece's number to a new copy of it. The last piece is the page's contents. */
export async function unpacked(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const lines = (await new Response(stream).text()).split("\n");
  return (number) => JSON.parse(lines.at(number));
}
