/** A file that has been read in the browser. `data` is base64. */
export interface DraftFile {
  name: string;
  mime: string;
  size: number;
  data: string;
}

/** The server's limits for one message. */
export const maxFileCount = 16;
export const maxFileMebibytes = 20;

const imageTypes = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** The `accept` attribute of a file input. It is only a hint: a tool may take a file that the model cannot read. */
export const acceptedTypes = [...imageTypes, "text/*", ".md,.markdown,.mdx,.txt,.html,.htm,.pdf,.docx,.csv,.tsv,.json"].join();

export const isImage = ({ mime }: { mime: string }): boolean => imageTypes.includes(mime);

export function exceedsLimits(files: readonly { size: number }[]): boolean {
  return files.length > maxFileCount || files.reduce((sum, { size }) => sum + size, 0) > maxFileMebibytes * 2 ** 20;
}

export function readAsBase64(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).replace(/^.*;base64,|^data:$/, ""));
    reader.onerror = () => reject(reader.error ?? new Error("cannot read the file"));
    reader.readAsDataURL(blob);
  });
}

export function decodeBase64(data: string): Blob {
  const text = atob(data);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Blob([bytes]);
}
