// The two date fields that choose a period.
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface PeriodProps {
  from: string | undefined;
  to: string | undefined;
  zone: string;
  changed(this: void, from: string | undefined, to: string | undefined): void;
}

/** One end pushes the other along, so that the period never ends before it begins. */
export function Period({ from, to, zone, changed }: PeriodProps): VNode {
  return (
    <div class="period">
      <DateField
        label="From"
        value={from}
        fits={(date) => !to || date <= to}
        chosen={(date) => changed(date, to && date > to ? date : to)}
      />
      <DateField
        label="to"
        value={to}
        fits={(date) => !from || date >= from}
        chosen={(date) => changed(from && date && date < from ? date : from, date)}
      />
      <small>{zone}</small>
    </div>
  );
}

interface DateFieldProps {
  label: string;
  value: string | undefined;
  /** Whether the date leaves the other end where it is. */
  fits(this: void, date: string): boolean;
  chosen(this: void, date: string): void;
}

/**
 * On its way to a date, typing passes through others. So until Enter, or until the field is left, no redraw changes
 * its text, and only a date that fits is applied.
 */
function DateField({ label, value = "", fits, chosen }: DateFieldProps): VNode {
  const input = useRef<HTMLInputElement>(null);
  const isTyping = useRef(false);
  useLayoutEffect(() => {
    if (!isTyping.current && input.current!.value !== value) input.current!.value = value;
  }, [value]);
  // A year that is still being typed reads as 0002, 0020 and so on.
  const isWhole = (date: string): boolean => date >= "1970";

  function finish(): void {
    isTyping.current = false;
    const { value: date, validity } = input.current!;
    if (validity.badInput || (date && !isWhole(date))) input.current!.value = value;
    else if (date !== value) chosen(date);
  }

  function change(): void {
    const date = input.current!.value;
    if (!isTyping.current) finish();
    else if (isWhole(date) && fits(date)) chosen(date);
  }

  return (
    <label>
      {label}{" "}
      <input
        ref={input}
        type="date"
        max="9999-12-31"
        onKeyDown={({ key }) => (key === "Enter" ? finish() : (isTyping.current = true))}
        onPointerDown={() => (isTyping.current = false)}
        onChange={change}
        onBlur={finish}
      />
    </label>
  );
}
