//! A number for each row, as peers/digests.py defines it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use xxhash_rust::xxh3::xxh3_64;

const MULTIPLIER: u64 = 0x100000001b3;
const NULL: u64 = 0x9e3779b97f4a7c15;

/// Gives `visit` the bytes of a column of numbers, and the width of one.
fn with_numbers<T>(column: &dyn Array, visit: impl FnOnce(&[u8], usize) -> T) -> T {
    let width = column.data_type().primitive_width().expect("a column of numbers");
    let data = column.to_data();
    visit(&data.buffers()[0].as_slice()[data.offset() * width..][..data.len() * width], width)
}

fn values(column: &dyn Array) -> Vec<u64> {
    let rows = 0..column.len();
    match column.data_type() {
        DataType::Utf8View => {
            rows.map(|row| xxh3_64(column.as_string_view().value(row).as_bytes())).collect()
        }
        DataType::BinaryView => {
            rows.map(|row| xxh3_64(column.as_binary_view().value(row))).collect()
        }
        DataType::List(_) => rows
            .map(|row| with_numbers(&column.as_list::<i32>().value(row), |bytes, _| xxh3_64(bytes)))
            .collect(),
        DataType::FixedSizeList(..) => rows
            .map(|row| {
                with_numbers(&column.as_fixed_size_list().value(row), |bytes, _| xxh3_64(bytes))
            })
            .collect(),
        _ => with_numbers(column, |bytes, width| {
            let bits = |number: &[u8]| number.iter().rfold(0, |high, &low| high << 8 | low as u64);
            bytes.chunks(width).map(bits).collect()
        }),
    }
}

pub fn digests(batch: &RecordBatch) -> Vec<u64> {
    let mut digests = vec![0_u64; batch.num_rows()];
    for column in batch.columns() {
        for (row, value) in values(column).into_iter().enumerate() {
            let value = if column.is_null(row) { NULL } else { value };
            digests[row] = digests[row].wrapping_mul(MULTIPLIER).wrapping_add(value);
        }
    }
    digests
}
