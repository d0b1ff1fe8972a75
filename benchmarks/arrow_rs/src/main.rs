//! An epoch by the arrow-rs `parquet` crate. suite/epoch.py describes the protocol.
//!
//! The variant is a way to read, the job's key for the rows of a piece, and a number of threads.
//! The ways are "read", "mmap", and "huge", a mapping that the kernel fills 2 MiB at a time.

mod digests;

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Once};
use std::{env, io, ptr, slice, thread};

use arrow_schema::{DataType, Schema};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::ChunkReader;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

static FIRST: Once = Once::new();

struct Job<'a> {
    columns: &'a str,
    way: &'a str,
    piece_rows: usize,
    threads: usize,
    check: bool,
}

/// What one thread made of its share of one file.
#[derive(Default)]
struct Share {
    rows: usize,
    digests: Vec<u64>,
}

/// The reader then slices its pages without a copy.
fn map(file: &File, huge: bool) -> Result<Bytes> {
    let size = usize::try_from(file.metadata()?.len())?;
    // SAFETY: a new mapping that is never unmapped, of a file that does not change.
    unsafe {
        let start = libc::mmap(
            ptr::null_mut(),
            size,
            libc::PROT_READ,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        );
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error().into());
        }
        if huge {
            libc::madvise(start, size, libc::MADV_HUGEPAGE);
        }
        Ok(Bytes::from_static(slice::from_raw_parts(start.cast(), size)))
    }
}

/// With views, strings and blobs point into their pages, and are not copied.
fn metadata_with_views(path: &PathBuf) -> Result<ArrowReaderMetadata> {
    let metadata = ArrowReaderMetadata::load(&File::open(path)?, ArrowReaderOptions::new())?;
    let fields = metadata.schema().fields().iter().map(|field| {
        field.as_ref().clone().with_data_type(match field.data_type() {
            DataType::Utf8 => DataType::Utf8View,
            DataType::Binary => DataType::BinaryView,
            other => other.clone(),
        })
    });
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let options = ArrowReaderOptions::new().with_schema(schema);
    Ok(ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)?)
}

fn read_share(
    job: &Job,
    source: impl ChunkReader + 'static,
    metadata: &ArrowReaderMetadata,
    thread: usize,
) -> Result<Share> {
    let columns = match job.columns {
        "" => ProjectionMask::all(),
        names => ProjectionMask::columns(metadata.parquet_schema(), names.split(' ')),
    };
    let groups = metadata.metadata().num_row_groups();
    let groups = groups * thread / job.threads..groups * (thread + 1) / job.threads;
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(source, metadata.clone())
        .with_projection(columns)
        .with_row_groups(groups.collect())
        .with_batch_size(job.piece_rows)
        .build()?;
    let mut share = Share::default();
    for piece in reader {
        let piece = piece?;
        FIRST.call_once(|| println!("first"));
        share.rows += piece.num_rows();
        if job.check {
            share.digests.extend(digests::digests(&piece));
        }
    }
    Ok(share)
}

/// Each thread has its own row groups of every file, and never waits for another.
fn read_epoch(job: &Job, folder: &str) -> Result<Vec<Vec<Share>>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    paths.sort();
    let metadata = paths.iter().map(metadata_with_views).collect::<Result<Vec<_>>>()?;
    let work = |thread| -> Result<Vec<Share>> {
        let read = |(path, metadata)| match File::open(path)? {
            file if job.way == "read" => read_share(job, file, metadata, thread),
            file => read_share(job, map(&file, job.way == "huge")?, metadata, thread),
        };
        paths.iter().zip(&metadata).map(read).collect()
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..job.threads).map(|each| scope.spawn(move || work(each))).collect();
        let joined = others.into_iter().map(|each| each.join().expect("a thread panicked"));
        [work(0)].into_iter().chain(joined).collect()
    })
}

fn main() -> Result<()> {
    let words: Vec<String> = env::args().collect();
    let given: HashMap<_, _> = words.iter().filter_map(|word| word.split_once('=')).collect();
    let variant: Vec<_> = given["variant"].split(' ').collect();
    let job = Job {
        columns: given["columns"],
        way: variant[0],
        piece_rows: given[format!("{}_rows", variant[1]).as_str()].parse()?,
        threads: variant[2].parse()?,
        check: !given["report"].is_empty(),
    };
    let mut input = io::stdin().lines();
    println!("ready");
    input.next();
    let threads = read_epoch(&job, given["folder"])?;
    let in_order = || (0..threads[0].len()).flat_map(|file| threads.iter().map(move |t| &t[file]));
    if job.check {
        let digests = in_order().flat_map(|share| &share.digests);
        fs::write(
            given["report"],
            digests.flat_map(|each| each.to_ne_bytes()).collect::<Vec<_>>(),
        )?;
    }
    println!("done {}", in_order().map(|share| share.rows).sum::<usize>());
    input.next();
    Ok(())
}
