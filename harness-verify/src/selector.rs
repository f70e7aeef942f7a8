//! Words that were written where a CSS selector belongs. As a selector they match nothing, which would prove an absence.

const ELEMENTS: &str = "a abbr address area article aside audio b base bdi bdo blockquote body br button canvas caption \
    center cite code col colgroup data datalist dd del details dfn dialog div dl dt em embed fieldset figcaption figure \
    font footer form frame h1 h2 h3 h4 h5 h6 head header hgroup hr html i iframe img input ins kbd label legend li link \
    main map mark marquee math menu meta meter nav noscript object ol optgroup option output p path picture pre progress \
    q rp rt ruby s samp script search section select slot small source span strong style sub summary sup svg table tbody \
    td template textarea tfoot th thead time title tr track u ul var video wbr";

/// The parts of `css` that may be meant as text, a class or an id: they start with a name, and not an HTML element's.
/// `Coming soon` and `draft-banner` are such, and `nav a`, `.draft` and `body draft-banner` are not.
pub(crate) fn bare_words(css: &str) -> impl Iterator<Item = &str> {
    css.split(',').map(str::trim).filter(|part| {
        let name = part
            .split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
            .next()
            .unwrap_or_default();
        !name.is_empty() && ELEMENTS.split(' ').all(|element| element != name)
    })
}
