// Several files as one upload.

const BLOCK = 512;
const NAME_BYTES = 99;

/**
 * A ustar archive. A long name keeps its end, which has the extension.
 * @param {File[]} files
 */
export function tar(files) {
  const encoder = new TextEncoder();
  const parts = files.flatMap((file) => {
    const header = new Uint8Array(BLOCK);
    const put = (/** @type {number} */ offset, /** @type {string} */ text) =>
      header.set(encoder.encode(text), offset);
    header.set(encoder.encode(file.name).slice(-NAME_BYTES));
    put(124, file.size.toString(8).padStart(11, "0"));
    // The checksum counts as spaces while it is summed. A plain file is of type 0.
    put(148, "        0");
    put(257, "ustar\u000000");
    const checksum = header.reduce((sum, byte) => sum + byte);
    put(148, `${checksum.toString(8).padStart(6, "0")}\0`);
    return [header, file, new Uint8Array(-file.size & (BLOCK - 1))];
  });
  return new Blob([...parts, new Uint8Array(2 * BLOCK)]);
}
