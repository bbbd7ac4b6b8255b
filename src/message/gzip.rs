//! Bodies that may be packed, whatever their fields say.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

/// Unpacks up to `most` bytes into `plain`, and returns how many layers of gzip there were: a `.gz`
/// file may be sent with that coding on top. After an error, `plain` has what came before it.
pub(crate) fn unpack(bytes: &[u8], most: usize, plain: &mut Vec<u8>) -> io::Result<usize> {
    let (mut reader, mut layers): (Box<dyn Read + '_>, _) = (Box::new(bytes), 0);
    loop {
        let mut start = Vec::new();
        reader.by_ref().take(2).read_to_end(&mut start)?;
        let is_packed = start == b"\x1f\x8b" && layers < 2;
        reader = Box::new(io::Cursor::new(start).chain(reader));
        if !is_packed {
            return reader.take(most as u64).read_to_end(plain).map(|_| layers);
        }
        (reader, layers) = (Box::new(MultiGzDecoder::new(reader)), layers + 1);
    }
}
