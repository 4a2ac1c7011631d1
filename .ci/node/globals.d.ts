// What the pages' other scripts define: Ace, Chart.js and Swagger UI.
declare const ace: any;
declare const Chart: any;
declare const ui: any;

// ES2026's access to the source text of JSON.
interface JSON {
  rawJSON(text: string): object;
  isRawJSON(value: unknown): boolean;
}
