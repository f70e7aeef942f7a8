//! Pictures, as `read_file` shows them.

use harness_core::{Context, Output, ToolError, model::Image};
use imagesize::{ImageSize, ImageType};

use crate::folder::secrets;

/// The strictest provider takes 5 MiB of base64, and this many pixels on each side.
const MAX_BYTES: usize = 15 << 18;
const MAX_PIXELS: usize = 8000;

/// The result that shows `bytes`, if they are a PNG, JPEG, GIF or WebP picture. The file's name has no say.
pub(super) fn show(path: &str, bytes: &[u8], cx: &Context) -> Option<Result<Output, ToolError>> {
    // A text can begin with `GIF8`.
    if !bytes.contains(&0) {
        return None;
    }
    let format = match imagesize::image_type(bytes).ok()? {
        ImageType::Png => "PNG",
        ImageType::Jpeg => "JPEG",
        ImageType::Gif => "GIF",
        ImageType::Webp => "WebP",
        _ => return None,
    };
    Some(checked(path, format, bytes, cx).map_err(ToolError::not_done))
}

fn checked(path: &str, format: &str, bytes: &[u8], cx: &Context) -> Result<Output, String> {
    let size = imagesize::blob_size(bytes).ok();
    let ImageSize { width, height } = size
        .filter(|size| size.width > 0 && size.height > 0)
        .ok_or_else(|| format!("`{path}` is a damaged {format} picture, and cannot be shown."))?;
    let about = format!(
        "a {format} picture of {width} x {height} pixels and {} bytes",
        bytes.len()
    );
    if bytes.len() > MAX_BYTES || width.max(height) > MAX_PIXELS {
        return Err(format!(
            "`{path}` is {about}, over the limit of {MAX_PIXELS} pixels a side or {MAX_BYTES} bytes. If you can run \
             commands, save a smaller copy in /tmp and read that."
        ));
    }
    // An image is sent as it is, with whatever its metadata holds.
    if secrets::masked(bytes, cx) != bytes {
        return Err(format!(
            "`{path}` is {about}. Its data holds a secret, so it cannot be shown."
        ));
    }
    let media_type = format!("image/{}", format.to_lowercase());
    Ok(Output::text(format!("[`{path}` is {about}.]")).image(Image::new(&media_type, bytes)))
}
